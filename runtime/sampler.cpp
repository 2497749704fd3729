#include "runtime/sampler.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <format>
#include <numeric>

#include "ir/arithmetic.h"
#include "runtime/source.h"

namespace ab {
namespace {

/// Ids that no sample has, so that these draws are apart from every sample's.
enum Purpose : int8_t { kShuffle = -1, kWeights = -2, kSubstitute = -3 };

/// Set in the occurrence of a substitute, and of nothing else.
constexpr uint32_t kSubstituteBit = 1u << 31;

uint64_t random_word(uint64_t seed, uint32_t epoch, Purpose purpose, uint64_t a, uint64_t b = 0) {
  return math::random(math::sample_key(seed, epoch, purpose, 0), a, b);
}

std::vector<int64_t> draw_weighted(const Sampling& sampling, uint64_t seed, uint32_t epoch) {
  std::vector<double> sums(sampling.weights.size());
  std::partial_sum(sampling.weights.begin(), sampling.weights.end(), sums.begin());
  // The last sample that has any weight, which takes whatever rounding leaves over.
  const auto last = std::ranges::lower_bound(sums, sums.back());
  // Where each of many equal slices of the total begins, so that a draw searches only its slice.
  const size_t slices = std::bit_ceil(sums.size() / 8 + 1);
  std::vector<std::vector<double>::iterator> starts(slices + 1);
  auto start = sums.begin();
  for (size_t slice = 0; slice <= slices; ++slice) {
    while (start != last && *start <= static_cast<double>(slice) / slices * sums.back()) ++start;
    starts[slice] = start;
  }
  std::vector<int64_t> ids(sampling.num_samples > 0 ? sampling.num_samples : sums.size());
  tbb::parallel_for(size_t{0}, ids.size(), [&](size_t i) {
    const double unit = static_cast<double>(random_word(seed, epoch, kWeights, i) >> 11) * 0x1p-53;
    const auto slice = static_cast<size_t>(unit * slices);
    ids[i] = std::upper_bound(starts[slice], starts[slice + 1], unit * sums.back()) - sums.begin();
  });
  return ids;
}

}  // namespace

void Sampling::check(uint64_t samples) const {
  if (repeats < 1 || repeats > kMaxRepeats)
    throw Error(std::format("repeats must be from 1 to {}, not {}", kMaxRepeats, repeats));
  if (sampler && (shuffle || !weights.empty()))
    throw Error("a sampler sets the order by itself, so it excludes shuffle and weights");
  if (weights.empty()) {
    if (num_samples > 0)
      throw Error("num_samples is the number of draws by weights, so give these");
    return;
  }
  if (weights.size() != samples)
    throw Error(std::format("there are {} weights for {} samples", weights.size(), samples));
  const auto bad = std::ranges::find_if(weights, [](double w) { return !(w >= 0); });
  if (bad != weights.end())
    throw Error(std::format("the weight of sample {} is {}", bad - weights.begin(), *bad));
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (total == 0 || std::isinf(total)) throw Error(std::format("the weights add up to {}", total));
}

EpochOrder::EpochOrder(const Sampling& sampling, uint64_t samples, uint64_t seed, uint32_t epoch)
    : seed_(seed),
      epoch_(epoch),
      repeats_(sampling.repeats),
      shuffled_(sampling.shuffle && sampling.weights.empty()),
      draws_(samples) {
  for (size_t round = 0; round < round_keys_.size(); ++round)
    round_keys_[round] = random_word(seed, epoch, kShuffle, round);
  if (sampling.sampler || !sampling.weights.empty()) {
    ids_ = sampling.sampler ? sampling.sampler(epoch) : draw_weighted(sampling, seed, epoch);
    draws_ = ids_.size();
    occurrences_.reserve(draws_);
    std::vector<uint32_t> seen(samples);
    for (const int64_t id : ids_) {
      if (static_cast<uint64_t>(id) >= samples)
        throw Error(
            std::format("the sampler gave the id {}, but there are {} samples", id, samples));
      occurrences_.push_back(seen[id]++);
    }
  }
  fingerprint_ = stable_hash(bytes_of(ids_), repeats_ * 2 + shuffled_);
}

/// A Feistel network over the next power of two, applied again until it lands in range. Halves of
/// under four bits would favour some orders.
uint64_t EpochOrder::permute(uint64_t index) const {
  const int bits = std::max<int>(std::bit_width(draws_ - 1), 8), low_bits = bits / 2;
  const auto scramble = [](uint64_t half, uint64_t key, int width) {
    const uint64_t product = (half ^ key) * 0x9E3779B97F4A7C15;
    return (product ^ product >> 32) * 0xD6E8FEB86659FD93 >> (64 - width);
  };
  do {
    uint64_t high = index >> low_bits, low = index - (high << low_bits);
    for (size_t round = 0; round < round_keys_.size(); round += 2) {
      high ^= scramble(low, round_keys_[round], bits - low_bits);
      low ^= scramble(high, round_keys_[round + 1], low_bits);
    }
    index = high << low_bits | low;
  } while (index >= draws_);
  return index;
}

Draw EpochOrder::at(uint64_t position) const {
  const uint64_t index = repeats_ == 1 ? position : position / repeats_;
  const auto repeat = static_cast<uint32_t>(position - index * repeats_);
  if (!ids_.empty()) return {ids_[index], occurrences_[index] * repeats_ + repeat};
  return {static_cast<int64_t>(shuffled_ ? permute(index) : index), repeat};
}

Draw EpochOrder::substitute(uint64_t position, uint32_t attempt, uint64_t begin,
                            uint64_t end) const {
  const uint64_t word = random_word(seed_, epoch_, kSubstitute, position, attempt);
  return {at(begin + word % (end - begin)).id, static_cast<uint32_t>(word >> 32) | kSubstituteBit};
}

}  // namespace ab
