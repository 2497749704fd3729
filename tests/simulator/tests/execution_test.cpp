// Whole kernels: control flow, cooperation between threads, memory spaces and counters.

#include <algorithm>
#include <array>
#include <format>
#include <numeric>
#include <random>

#include "tests/simulator/tests/compiled_kernels.h"
#include "tests/simulator/tests/harness.h"

namespace ab::sim {
namespace {

using Execution = SimulatorTest;

std::vector<int> random_values(size_t count, int limit) {
  std::mt19937 random(count);
  std::vector<int> values(count);
  for (int& value : values) value = static_cast<int>(random() % limit);
  return values;
}

/// Runs `body` in one block, and expects it to leave `expected(t)` in `r` in each thread `t`.
void expect_per_thread(unsigned threads, const std::string& body,
                       const std::function<int(int)>& expected) {
  const Buffer<int> out(threads);
  Program("KERNEL k(int* out) { const int t = threadIdx.x; int r = 0;" + body + "out[t] = r; }")
      .launch({1, threads}, out.get());
  const std::vector<int> results = out.read();
  for (int t = 0; t < static_cast<int>(threads); ++t) {
    ASSERT_EQ(results[t], expected(t)) << "thread " << t << " of " << body;
  }
}

TEST_F(Execution, CubBlockScan) {
  constexpr int kBlocks = 4, kRun = kScanThreads * kScanItems;
  const std::vector<int> values = random_values(kBlocks * kRun, 1000);
  const Buffer<int> in(values), out(values.size()), totals(kBlocks);
  launch_block_scan(in.get(), out.get(), totals.get(), kBlocks);
  std::vector<int> sums(values.size()), expected_totals;
  for (int at = 0; at < kBlocks * kRun; at += kRun) {
    std::exclusive_scan(&values[at], &values[at] + kRun, &sums[at], 0);
    expected_totals.push_back(sums[at + kRun - 1] + values[at + kRun - 1]);
  }
  EXPECT_EQ(out.read(), sums);
  EXPECT_EQ(totals.read(), expected_totals);
}

TEST_F(Execution, CubDevicePartition) {
  constexpr int kCount = 20011;
  std::vector<int> values = random_values(kCount, 1000);
  const Buffer<int> in(values), out(kCount), odd_count(1);
  size_t bytes = 0;
  ok(partition_odd(nullptr, bytes, in.get(), out.get(), odd_count.get(), kCount));
  const Buffer<char> scratch(bytes);
  ok(partition_odd(scratch.get(), bytes, in.get(), out.get(), odd_count.get(), kCount));
  const auto even =
      std::stable_partition(values.begin(), values.end(), [](int v) { return v % 2; });
  std::reverse(even, values.end());
  EXPECT_EQ(out.read(), values);
  EXPECT_EQ(odd_count.read()[0], even - values.begin());
}

TEST_F(Execution, LanesReconvergeAfterDivergentLoops) {
  const Program collatz(R"(KERNEL k(int* out, u32* masks) {
    int steps = 0;
    for (u32 n = TID + 1; n != 1; ++steps) {
      if (n & 1) { n = 3 * n + 1; continue; }
      while (n % 4 == 0) { n /= 2; ++steps; }
      n /= 2;
    }
    masks[TID] = __activemask();
    out[TID] = steps;
  })");
  const Buffer<int> out(128);
  const Buffer<uint32_t> masks(128);
  collatz.launch({2, 64}, out.get(), masks.get());
  std::vector<int> expected(128);
  for (int i = 0; i < 128; ++i) {
    for (int n = i + 1; n != 1; ++expected[i]) n = n % 2 != 0 ? 3 * n + 1 : n / 2;
  }
  EXPECT_EQ(out.read(), expected);
  EXPECT_EQ(masks.read(), std::vector<uint32_t>(128, 0xFFFFFFFF));
  EXPECT_EQ(counters().sectors_written, 2 * 128 * 4 / 32);
}

TEST_F(Execution, IndexedBranch) {
  expect_per_thread(40, R"(asm volatile("{ table: .branchtargets A, B, C; brx.idx %1, table;"
      "A: mov.b32 %0, 10; bra D; B: mov.b32 %0, 20; bra D; C: mov.b32 %0, 30; D: }"
      : "=r"(r) : "r"(t % 3));)",
                    [](int t) { return t % 3 * 10 + 10; });
}

TEST_F(Execution, Shuffles) {
  expect_per_thread(64, "r = __shfl_up_sync(~0u, t, 3);",
                    [](int t) { return t % 32 < 3 ? t : t - 3; });
  expect_per_thread(64, "r = __shfl_down_sync(~0u, t, 2, 8);",
                    [](int t) { return t % 8 < 6 ? t + 2 : t; });
  expect_per_thread(64, "r = __shfl_xor_sync(~0u, t, 5);", [](int t) { return t ^ 5; });
  expect_per_thread(64, "r = __shfl_sync(~0u, u64(t) << 32, 19, 16) >> 32;",
                    [](int t) { return t / 16 * 16 + 3; });
}

TEST_F(Execution, VotesAndReductions) {
  expect_per_thread(40, "r = __ballot_sync(~0u, t % 4 == 1);",
                    [](int t) { return t < 32 ? 0x22222222 : 0x22; });
  expect_per_thread(64, "r = 2 * __any_sync(~0u, t == 40) + __all_sync(~0u, t < 50);",
                    [](int t) { return t < 32 ? 1 : 2; });
  expect_per_thread(32, "r = __reduce_add_sync(t < 16 ? 0xFFFF : 0xFFFF0000, t);",
                    [](int t) { return t < 16 ? 120 : 376; });
  expect_per_thread(32, "r = __reduce_min_sync(~0u, 5 - t);", [](int) { return -26; });
  expect_per_thread(32, "r = __match_any_sync(~0u, t / 4);", [](int t) { return 15 << t / 4 * 4; });
  expect_per_thread(100, "r = __syncthreads_count(t % 3 == 0) + 100 * __syncthreads_or(t == 99);",
                    [](int) { return 134; });
}

TEST_F(Execution, BarrierIgnoresThreadsThatReturned) {
  expect_per_thread(1024, R"(__shared__ int s[1000];
      if (t >= 1000) { out[t] = -1; return; }
      s[t] = t; __syncthreads(); r = s[999 - t];)",
                    [](int t) { return t < 1000 ? 999 - t : -1; });
}

TEST_F(Execution, SpinningThreadsLetOthersRun) {
  expect_per_thread(64, R"(__shared__ volatile int turn;
      if (t == 0) turn = 63;
      __syncthreads();
      if (t >= 61 || t == 0) { while (turn != (t ? t : 60)) {} r = 1; turn = t - 1; })",
                    [](int t) { return t >= 61 || t == 0; });
}

TEST_F(Execution, Atomics) {
  const Program histogram(R"(KERNEL k(const int* in, int* bins, i64* totals) {
    __shared__ int local[64];
    if (threadIdx.x < 64) local[threadIdx.x] = 0;
    __syncthreads();
    const int v = in[TID];
    atomicAdd(&local[v], 1);
    atomicAdd((u64*)&totals[0], u64(v) << 32);
    atomicMin(&totals[1], i64(v) - 100);
    atomicMax(&totals[2], i64(v));
    u64 seen = 0;
    for (u64 old; (old = atomicCAS((u64*)&totals[3], seen, seen + 2)) != seen;) seen = old;
    atomicAdd((u64*)&totals[4], atomicExch((u64*)&totals[5], 1));
    __syncthreads();
    if (threadIdx.x < 64) atomicAdd(&bins[threadIdx.x], local[threadIdx.x]);
  })");
  const std::vector<int> values = random_values(3 * 160, 64);
  const Buffer<int> in(values), bins(std::vector<int>(64));
  const Buffer<int64_t> totals(std::vector<int64_t>(6));
  histogram.launch({3, 160}, in.get(), bins.get(), totals.get());
  std::vector<int> expected(64);
  for (const int value : values) ++expected[value];
  EXPECT_EQ(bins.read(), expected);
  const auto [low, high] = std::minmax_element(values.begin(), values.end());
  const int64_t sum = std::accumulate(values.begin(), values.end(), 0);
  EXPECT_EQ(totals.read(), (std::vector<int64_t>{sum << 32, *low - 100, *high, 960, 479, 1}));
}

TEST_F(Execution, EveryMemorySpace) {
  std::string table;
  for (int i = 0; i < 4096; ++i) table += std::format("{},", i * 7 - 9);
  const Program program("__device__ const short table[] = {" + table + R"(};
    __constant__ float halves[4] = {0.5f, 1.5f};
    struct Weights { int w[4]; };
    KERNEL k(const int4* __restrict__ in, int2* out, const __grid_constant__ Weights weights) {
      extern __shared__ int dynamic[];
      const int t = threadIdx.x;
      const int4 v = in[t];
      int own[24];
      for (int i = 0; i < 24; ++i) own[i] = v.x * i;
      dynamic[t] = v.y;
      __syncthreads();
      const int* choices[] = {&own[v.z % 24], &dynamic[31 - t], &in[t].w, &weights.w[v.z % 4]};
      out[t] = make_int2(*choices[t % 4], table[v.z] + int(2 * halves[t % 4]));
    })");
  const std::vector<int> v = random_values(4 * 32, 4096);
  const std::array<int, 4> weights{11, 12, 13, 14};
  const Buffer<int> in(v), out(2 * 32);
  program.launch({.shared_bytes = 32 * sizeof(int)}, in.get(), out.get(), weights);
  std::vector<int> expected;
  for (int t = 0; t < 32; ++t) {
    const int z = v[4 * t + 2];
    const std::array choices{v[4 * t] * (z % 24), v[4 * (31 - t) + 1], v[4 * t + 3],
                             weights[z % 4]};
    expected.insert(expected.end(), {choices[t % 4], z * 7 - 9 + std::array{1, 3, 0, 0}[t % 4]});
  }
  EXPECT_EQ(out.read(), expected);
}

TEST_F(Execution, CountsBytesSectorsAndInstructions) {
  const Program gather("KERNEL k(const int* in, u8* out) { out[TID] = in[TID % 4 * 16]; }");
  const Buffer<int> in(std::vector<int>(64));
  const Buffer<uint8_t> out(48);
  reset_counters();
  gather.launch({1, 48}, in.get(), out.get());
  const Counters c = counters();
  EXPECT_EQ(c.global_bytes_read, 48 * 4);
  EXPECT_EQ(c.global_bytes_written, 48);
  EXPECT_EQ(c.sectors_read, 2 * 4);
  EXPECT_EQ(c.sectors_written, 2);
  EXPECT_GT(c.warp_instructions, 0);
  EXPECT_EQ(c.thread_instructions, c.warp_instructions * 24);
  EXPECT_EQ(c.direct_launches, 1);
}

}  // namespace
}  // namespace ab::sim
