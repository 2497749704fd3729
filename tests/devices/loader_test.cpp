#include "runtime/loader.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "runtime/sources/arrays.h"
#include "tests/devices/fixture.h"

namespace ab::test {
namespace {

AB_DEVICE_SUITE(Loading, "reference", "cpu", "cuda_auto");

constexpr int kDataSetSize = 40;

/// Gives the id times a parameter, and drops every seventh sample.
std::unique_ptr<Loader> multiples(LoaderOptions options) {
  std::vector<int32_t> numbers(kDataSetSize);
  std::ranges::iota(numbers, 0);
  const auto source =
      std::make_shared<Arrays>(Columns{{"n", Column::of(kInt, numbers)}}, kDataSetSize);
  const auto body = [](const Values& in) {
    if_(in[0] % 7 == 0, [] { drop(); });
    return NamedValues{{"y", in[1] * parameter("gain", 1)}};
  };
  options.to_host = true;
  options.execution.threads = 1;
  return std::make_unique<Loader>(trace(with_sample_id(source->fields()), body), source, options);
}

void expect_multiples(const Batch& batch, int gain) {
  for (size_t row = 0; row < batch.size(); ++row) {
    EXPECT_NE(batch.ids[row] % 7, 0);
    EXPECT_EQ(batch.columns.at("y").values<int64_t>(row)[0], batch.ids[row] * gain);
  }
}

TEST_P(Loading, EachLoopIsAnEpochAndBatchesOutliveTheLoader) {
  auto loader = multiples({.batch_size = 6, .sampling = {.shuffle = true}, .execution = options()});
  std::vector<Batch> held;
  std::array<std::vector<int64_t>, 2> epochs;
  for (std::vector<int64_t>& ids : epochs) {
    for (const Batch& batch : *loader) {
      held.push_back(batch);
      ids.append_range(batch.ids);
    }
  }
  loader->start();
  loader.reset();
  EXPECT_EQ(epochs[0].size(), 34);
  EXPECT_NE(epochs[0], epochs[1]);
  EXPECT_TRUE(std::ranges::is_permutation(epochs[0], epochs[1]));
  for (const Batch& batch : held) expect_multiples(batch, 1);
}

TEST_P(Loading, ChangesWhileBatchesAreUnderWayNeverShowStaleOnes) {
  const auto loader =
      multiples({.batch_size = 4, .last_batch = LastBatch::Drop, .execution = options()});
  std::mt19937 random(0);
  Loader::Pass pass = loader->start();
  int gain = 1;
  for (int step = 0; step < 100; ++step) {
    if (random() % 3 == 0) loader->set_parameters({{"gain", ++gain}});
    if (random() % 9 == 0) loader->start();
    if (random() % 9 == 0 || pass.position() == kDataSetSize) {
      loader->load_state_dict(loader->state_dict());
      loader->set_epoch(1000 + 2 * step);
      pass = loader->start();
    }
    const auto first = static_cast<int64_t>(pass.position());
    const Batch batch = loader->next(pass).value_or(Batch());
    ASSERT_EQ(batch.size(), 4);
    expect_multiples(batch, gain);
    for (int row = 0; row < 4; ++row)
      EXPECT_EQ(batch.ids[row] == first + row, !std::ranges::contains(batch.substitutes, row));
  }
}

}  // namespace
}  // namespace ab::test
