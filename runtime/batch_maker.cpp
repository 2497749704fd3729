#include "runtime/batch_maker.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <format>
#include <numeric>

#include "frontend/suggest.h"
#include "ir/formatting.h"

namespace ab {
namespace {

/// The search for substitutes ends after this many in a row that fail or are dropped.
constexpr size_t kMaxFutileSubstitutes = 10'000;
/// A batch needs more than one refill only if its samples change from one reading to the next.
constexpr int kMaxRefills = 100;

/// Makes the rows of `outputs` count slots, and adds the samples that could not be read.
Outputs by_slot(Outputs outputs, const Reading& reading) {
  if (reading.unread.empty()) return outputs;
  std::vector<int32_t> slots(reading.draws.size());
  std::ranges::iota(slots, 0);
  erase_failed(slots, reading.unread);
  for (int32_t& row : outputs.rows) row = slots[row];
  for (Failure& failure : outputs.failures) failure.row = slots[failure.row];
  outputs.failures.append_range(reading.unread);
  std::ranges::sort(outputs.failures, {}, &Failure::row);
  return outputs;
}

std::vector<size_t> missing_rows(const Outputs& outputs, size_t size) {
  std::vector<size_t> missing;
  for (size_t row = 0, next = 0; row < size; ++row) {
    if (next < outputs.size() && static_cast<size_t>(outputs.rows[next]) == row) {
      ++next;
    } else {
      missing.push_back(row);
    }
  }
  return missing;
}

}  // namespace

void remove_unused_fields(ir::Program& program) {
  const ir::ValueSet used = ir::used_by(program.body);
  for (size_t i = program.inputs.size(); i-- > 0;) {
    if (used.contains(program.body.args[i])) continue;
    program.inputs.erase(program.inputs.begin() + i);
    program.body.args.erase(program.body.args.begin() + i);
  }
}

BatchMaker::BatchMaker(ir::Program program, std::shared_ptr<const Source> source,
                       const LoaderOptions& options, Shard shard)
    : source_(std::move(source)),
      shard_(shard),
      batch_size_(options.batch_size),
      window_(options.batch_size * shard.world_size),
      last_batch_(options.last_batch.value_or(LastBatch::Partial)),
      to_host_(options.to_host),
      contiguous_padding_(options.contiguous_padding && last_batch_ == LastBatch::Pad),
      arena_(host_threads(options.execution)) {
  remove_unused_fields(program);
  std::map<std::string, Type> offered;
  for (const ir::Field& field : source_->fields()) offered[field.name] = field.type;
  for (const ir::Field& field : program.inputs) {
    if (field.name == kSampleId) {
      wants_ids_ = true;
    } else if (offered.contains(field.name)) {
      wanted_.push_back({field.name, offered[field.name]});
    } else {
      throw Error(std::format("the source has no field '{}'; its fields are {}{}", field.name,
                              join_formatted(keys(offered), ", "),
                              suggest(field.name, keys(offered))));
    }
    if (offered.contains(field.name + '?') &&
        !std::ranges::contains(program.inputs, field.name + '?', &ir::Field::name)) {
      throw Error(std::format("some samples have no '{0}', so the pipeline must read '{0}?' too",
                              field.name));
    }
  }
  executor_ = compile(std::move(program), options.execution);
}

uint64_t BatchMaker::steps(uint64_t positions) const {
  const uint64_t rest = positions % window_;
  const bool one_more = last_batch_ == LastBatch::Partial
                            ? rest > uint64_t(shard_.rank)
                            : last_batch_ == LastBatch::Pad && rest > 0;
  return positions / window_ + one_more;
}

uint64_t BatchMaker::position(const EpochStep& step, size_t slot) const {
  if (step.is_contiguous) return step.begin + shard_.rank * batch_size_ + slot;
  return step.begin + shard_.rank + slot * shard_.world_size;
}

uint64_t BatchMaker::pool_begin(uint64_t begin) const {
  return source_->size() == kStream ? begin - std::min(begin, window_) : 0;
}

Draw BatchMaker::substitute(const EpochStep& step, size_t slot, uint32_t attempt) const {
  return step.order->substitute(position(step, slot), attempt, pool_begin(step.begin),
                                source_->size() == kStream ? step.end : step.order->size());
}

EpochStep BatchMaker::read(std::shared_ptr<const EpochOrder> order, uint64_t begin) {
  uint64_t end = std::min(begin + window_, order->size());
  if (source_->size() == kStream) {
    const std::lock_guard lock(source_mutex_);
    const auto id = [&](uint64_t position) { return order->at(position).id; };
    const uint64_t reached = source_->reach(order->epoch(), id(pool_begin(begin)), id(end - 1) + 1);
    end = std::min(end, reached * (order->size() / kStream));
  }
  if (end < begin || (last_batch_ == LastBatch::Drop && end - begin < window_)) end = begin;
  EpochStep step{std::move(order), begin, end};
  if (end == begin) return step;

  step.dealt = (end - begin + shard_.world_size - 1 - shard_.rank) / shard_.world_size;
  step.is_contiguous = contiguous_padding_ && end - begin < window_;
  if (step.is_contiguous)
    step.dealt = std::min(end - std::min(end, position(step, 0)), batch_size_);
  std::vector<Draw> draws(last_batch_ == LastBatch::Partial ? step.dealt : batch_size_);
  arena_.execute([&] {
    tbb::parallel_for(tbb::blocked_range<size_t>(0, draws.size(), 4096), [&](const auto& slots) {
      for (size_t slot = slots.begin(); slot < slots.end(); ++slot) {
        draws[slot] =
            slot < step.dealt ? step.order->at(position(step, slot)) : substitute(step, slot, 0);
      }
    });
  });
  step.reading = read(step, std::move(draws));
  return step;
}

Reading BatchMaker::read(const EpochStep& step, std::vector<Draw> draws) {
  Reading reading{std::move(draws)};
  Inputs& inputs = reading.inputs;
  inputs.seed = step.order->seed();
  inputs.epoch = step.order->epoch();
  inputs.position = position(step, 0);
  if (reading.draws.empty()) return reading;
  inputs.ids.resize(reading.draws.size());
  std::ranges::transform(reading.draws, inputs.ids.begin(), &Draw::id);
  if (std::ranges::any_of(reading.draws, &Draw::occurrence)) {
    inputs.occurrences.resize(inputs.size());
    std::ranges::transform(reading.draws, inputs.occurrences.begin(), &Draw::occurrence);
  }
  Samples samples;
  {
    const std::lock_guard lock(source_mutex_);
    arena_.execute([&] { samples = source_->read(inputs.ids, wanted_); });
  }
  inputs.fields = std::move(samples.columns);
  reading.unread = std::move(samples.failures);
  erase_failed(inputs.ids, reading.unread);
  erase_failed(inputs.occurrences, reading.unread);
  if (wants_ids_) inputs.fields[kSampleId] = Column::of({DType::I64}, inputs.ids);
  return reading;
}

std::future<Outputs> BatchMaker::start(Reading& reading, const Parameters& parameters) {
  reading.inputs.parameters = parameters;
  if (reading.inputs.size() > 0) return executor_->submit(reading.inputs);
  return std::async(std::launch::deferred, [] { return Outputs(); });
}

Outputs BatchMaker::run(const EpochStep& step, std::vector<Draw> draws) {
  Reading reading = read(step, std::move(draws));
  return by_slot(start(reading, step.reading.inputs.parameters).get(), reading);
}

/// Tries only the slots that are still empty, so the cost is in proportion to what is missing.
void BatchMaker::find_substitutes(const EpochStep& step, std::vector<size_t> slots,
                                  std::vector<Draw>& draws, std::vector<uint32_t>& attempts) {
  for (size_t futile = 0; !slots.empty();) {
    if (futile >= kMaxFutileSubstitutes) {
      throw Error(
          std::format("the batch cannot be filled: {} substitutes in a row failed or were dropped\n"
                      "  help: last_batch 'partial' needs no substitutes",
                      futile));
    }
    std::vector<Draw> candidates;
    candidates.reserve(slots.size());
    for (const size_t slot : slots)
      candidates.push_back(draws[slot] = substitute(step, slot, ++attempts[slot]));
    std::vector<size_t> missing = missing_rows(run(step, std::move(candidates)), slots.size());
    futile = missing.size() == slots.size() ? futile + slots.size() : 0;
    for (size_t& row : missing) row = slots[row];
    slots = std::move(missing);
  }
}

StepResult BatchMaker::finish(const EpochStep& step, Outputs outputs) {
  outputs = by_slot(std::move(outputs), step.reading);
  StepResult result{step.end};
  const size_t slots = step.reading.draws.size();
  std::vector<Draw> refilled;
  const std::vector<Draw>* draws = &step.reading.draws;
  std::vector<uint32_t> attempts(last_batch_ == LastBatch::Partial ? 0 : slots);
  const auto is_own = [&](size_t slot) {
    return slot < step.dealt && (attempts.empty() || attempts[slot] == 0);
  };
  // A substitute that fails is reported where the epoch itself has it.
  const auto report = [&] {
    for (const Failure& failure : outputs.failures) {
      const int64_t id = (*draws)[failure.row].id;
      if (is_own(failure.row)) result.skipped.push_back({id, source_->explain(id, failure)});
    }
  };
  report();
  try {
    // The whole batch runs again, as its memory is one block and its last stage may mix samples.
    for (int refills = 0; last_batch_ != LastBatch::Partial && outputs.size() < slots; ++refills) {
      if (refills == kMaxRefills)
        throw Error("the batch cannot be filled: its samples pass on one try and not on the next");
      if (refills == 0) draws = &(refilled = *draws);
      find_substitutes(step, missing_rows(std::exchange(outputs, {}), slots), refilled, attempts);
      outputs = run(step, refilled);
      report();
    }
    for (auto& [name, column] : outputs.columns) {
      if (to_host_) column = executor_->to_host(column, outputs.size());
    }
  } catch (const std::exception&) {
    result.error = std::current_exception();
    return result;
  }
  Batch& batch = result.batch;
  batch.columns = std::move(outputs.columns);
  batch.ids.resize(outputs.size());
  for (size_t row = 0; row < outputs.size(); ++row) {
    batch.ids[row] = (*draws)[outputs.rows[row]].id;
    if (!is_own(outputs.rows[row])) batch.substitutes.push_back(static_cast<int32_t>(row));
  }
  result.dropped = step.dealt - result.skipped.size() - (batch.size() - batch.substitutes.size());
  return result;
}

}  // namespace ab
