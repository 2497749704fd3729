// Wrong programs, each beside the nearest right one.
#include <algorithm>

#include "tests/simulator/tests/compiled_kernels.h"
#include "tests/simulator/tests/harness.h"

namespace ab::sim {
namespace {

using Faults = SimulatorTest;

const std::vector<int> kOnes(32, 1);

TEST_F(Faults, OverrunIsStickyUntilTaken) {
  const Buffer<int> values(std::vector<int>(31));
  launch_affine(values.get(), 31, 1, 1, nullptr);
  ok(cudaGetLastError());
  EXPECT_EQ(cudaStreamSynchronize(new_stream()), cudaErrorIllegalAddress);
  expect_fault(cudaErrorIllegalAddress, {"affine(int*", "out-of-bounds read at offset 124",
                                         "(124 bytes)", "PTX line", "ld.global"});
  ok(cudaDeviceSynchronize());
}

TEST_F(Faults, BadPointers) {
  const Program store("KERNEL k(int* p) { *p = 1; }");
  char* bytes = nullptr;
  ok(cudaMalloc(reinterpret_cast<void**>(&bytes), 64));
  store.launch({}, bytes - 4);
  expect_fault(cudaErrorIllegalAddress, {"kernel k", "out-of-bounds write at offset -4"});
  store.launch({}, bytes + 2);
  expect_fault(cudaErrorMisalignedAddress, {"misaligned write of 4 bytes at offset 2"});
  store.launch({}, kOnes.data());
  expect_fault(cudaErrorIllegalAddress, {"not device memory"});
  expect_refusal(cudaErrorInvalidValue, "out of bounds: 65 bytes",
                 [&] { return cudaMemsetAsync(bytes, 0, 65); });
  ok(cudaFree(bytes));
  store.launch({}, bytes);
  expect_fault(cudaErrorIllegalAddress, {"use after free"});
  expect_refusal(cudaErrorInvalidValue, "cannot free", [&] { return cudaFree(bytes); });
}

TEST_F(Faults, HostCannotReadDeviceMemory) {
  const Buffer<int> values(kOnes);
  EXPECT_DEATH(std::exit(*static_cast<volatile int*>(values.get()) - 1), "");
}

TEST_F(Faults, UninitialisedBytesTravelWithCopies) {
  const Buffer<char> source(256);
  const Buffer<int> target(kOnes);
  ok(cudaMemsetAsync(source.get() + 3, 0, 127));
  ok(cudaMemcpyAsync(target.get(), source.get() + 3, 128, cudaMemcpyDefault));
  ok(cudaDeviceSynchronize());
  launch_affine(target.get(), 32, 1, 1, nullptr);
  expect_fault(cudaErrorLaunchFailure, {"uninitialised read at offset 127"});
}

TEST_F(Faults, RejectsNonCoherentLoadOfBytesThatTheKernelWrites) {
  const Program program("KERNEL k(int* p, int from) { p[TID] = __ldg(p + from + TID); }");
  const Buffer<int> values(std::vector<int>(64, 1));
  program.launch({1, 32}, values.get(), 32);
  ok(cudaDeviceSynchronize());
  program.launch({1, 32}, values.get(), 31);
  expect_fault(cudaErrorLaunchFailure, {"one kernel writes offset 124", "ld.global.nc"});
}

TEST_F(Faults, SharedAndLocalMemory) {
  const Program program(R"(KERNEL k(int* out, int writers, int from, bool barrier, int index) {
    __shared__ int s[64];
    int own[8];
    for (int i = 0; i < 8; ++i) own[i] = i * from;
    if (threadIdx.x < writers) s[threadIdx.x] = 1;
    if (barrier) __syncthreads();
    out[TID] = s[from] + own[index];
  })");
  const Buffer<int> out(64);
  program.launch({1, 64}, out.get(), 64, 63, true, 7);
  EXPECT_EQ(out.read(), std::vector<int>(64, 1 + 7 * 63));
  program.launch({1, 64}, out.get(), 63, 63, true, 0);
  expect_fault(cudaErrorLaunchFailure, {"uninitialised read at offset 252 of shared variable"});
  program.launch({1, 64}, out.get(), 64, 64, true, 0);
  expect_fault(cudaErrorIllegalAddress, {"out-of-bounds read at offset 256 of shared variable"});
  program.launch({1, 64}, out.get(), 64, 0, false, 0);
  expect_fault(cudaErrorLaunchFailure, {"no barrier separates the read", "write by warp 0"});
  program.launch({1, 64}, out.get(), 64, 0, true, 8);
  expect_fault(cudaErrorIllegalAddress, {"out-of-bounds read at offset 32 of local memory"});
}

TEST_F(Faults, DivergentSynchronisation) {
  const Buffer<int> out(64);
  Program(R"(KERNEL k(int* out) {
    if (threadIdx.x < 40) __syncthreads();
    out[TID] = 1;
    __syncthreads();
  })")
      .launch({1, 64}, out.get());
  expect_fault(cudaErrorLaunchFailure, {"not all live threads reach the barrier"});
  Program(R"(KERNEL k(int* out) {
    if (threadIdx.x < 8) out[TID] = __shfl_sync(~0u, TID, 0);
    __syncthreads();
  })")
      .launch({}, out.get());
  expect_fault(cudaErrorLaunchFailure, {"lanes 0xffffff00 of the member mask", "shfl.sync"});
}

TEST_F(Faults, UnsupportedCodeIsNamed) {
  const Buffer<float> out(1);
  const auto expect_unsupported = [&](const std::string& source, const std::string& part) {
    EXPECT_EQ(Program(source).try_launch({}, out.get()), cudaErrorNotSupported);
    expect_fault(cudaErrorNotSupported, {"kernel k", part});
  };
  expect_unsupported("KERNEL k(float* p) { *p = __sinf(*p); }", "sin.approx");
  expect_unsupported("KERNEL k(float* p) { *p = clock(); }", "%clock");
  expect_unsupported(
      "__noinline__ __device__ float f(float x) { return x * x; } KERNEL k(float* p) { *p = f(*p); "
      "}",
      "not inlined");
}

TEST_F(Faults, DroppedStreamDependency) {
  const Buffer<int> values(kOnes);
  cudaStream_t a = new_stream(), b = new_stream();
  launch_affine(values.get(), 32, 2, 0, a);
  order(a, b);
  launch_affine(values.get(), 32, 1, 3, b);
  ok(cudaStreamSynchronize(b));
  launch_affine(values.get(), 32, 2, 0, a);
  EXPECT_EQ(values.read(), std::vector<int>(32, 10));

  cudaEvent_t too_early = record(a);
  ok(cudaMemsetAsync(values.get() + 5, 0, 1, a));
  ok(cudaStreamWaitEvent(b, too_early));
  launch_affine(values.get(), 32, 1, 3, b);
  expect_fault(cudaErrorLaunchFailure,
               {"race: nothing orders the read at offset 20", "write by memset of 1 bytes"});
}

TEST_F(Faults, WriteMustFollowEveryReader) {
  const Buffer<int> source(kOnes), first(32), second(32);
  cudaStream_t a = new_stream(), b = new_stream();
  ok(cudaMemcpyAsync(first.get(), source.get(), 128, cudaMemcpyDefault, a));
  ok(cudaMemcpyAsync(second.get(), source.get(), 128, cudaMemcpyDefault, b));
  ok(cudaMemsetAsync(source.get(), 0, 128, b));
  expect_fault(cudaErrorLaunchFailure, {"nothing orders the write", "read by device-to-device"});
}

TEST_F(Faults, DroppedGraphEdge) {
  const Buffer<int> values(kOnes);
  cudaStream_t main = new_stream(), side = new_stream();
  cudaGraphExec_t graph = capture(main, [&] {
    order(main, side);
    launch_affine(values.get(), 32, 2, 0, main);
    launch_affine(values.get(), 32, 1, 3, side);
    order(side, main);
  });
  ok(cudaGraphLaunch(graph, main));
  expect_fault(cudaErrorLaunchFailure, {"(graph node 1): race", "(graph node 0)"});
}

TEST_F(Faults, NeighbouringBytesAndAtomicsDoNotRace) {
  const Program interleave(R"(KERNEL k(const int* in, u8* out, int* count, int parity) {
    out[2 * TID + parity] = in[TID] + parity;
    atomicAdd(count, 1);
  })");
  const Buffer<int> in(kOnes), count(std::vector<int>{0});
  const Buffer<uint16_t> out(32);
  for (const int parity : {0, 1}) {
    interleave.launch({.stream = new_stream()}, in.get(), out.get(), count.get(), parity);
  }
  EXPECT_EQ(out.read(), std::vector<uint16_t>(32, 0x0201));
  EXPECT_EQ(count.read()[0], 64);

  interleave.launch({.stream = new_stream()}, in.get(), out.get(), count.get(), 0);
  ok(cudaMemsetAsync(count.get(), 0, 4, new_stream()));
  expect_fault(cudaErrorLaunchFailure, {"after the atomic access by kernel k"});
}

TEST_F(Faults, OnlyBlockingStreamsFollowTheDefaultStream) {
  const Buffer<int> values(32);
  cudaStream_t blocking = nullptr;
  ok(cudaStreamCreate(&blocking));
  ok(cudaMemcpy(values.get(), kOnes.data(), 128, cudaMemcpyHostToDevice));
  launch_affine(values.get(), 32, 1, 1, blocking);
  launch_affine(values.get(), 32, 3, 0, nullptr);
  EXPECT_EQ(values.read(), std::vector<int>(32, 6));
  ok(cudaMemcpy(values.get(), kOnes.data(), 128, cudaMemcpyHostToDevice));
  launch_affine(values.get(), 32, 1, 1, new_stream());
  expect_fault(cudaErrorLaunchFailure,
               {"race", "host-to-device copy of 128 bytes (default stream)"});
}

TEST_F(Faults, PinnedCopiesAreAsynchronous) {
  const Buffer<int> values(32);
  cudaStream_t stream = new_stream();
  int* host = nullptr;
  ok(cudaMallocHost(reinterpret_cast<void**>(&host), 128));
  std::fill_n(host, 32, 5);
  for (int round = 0; round < 2; ++round) {
    ok(cudaMemcpyAsync(values.get(), host, 128, cudaMemcpyDefault, stream));
    launch_affine(values.get(), 32, 2, 0, stream);
    ok(cudaMemcpyAsync(host, values.get(), 128, cudaMemcpyDefault, stream));
  }
  ok(cudaStreamSynchronize(new_stream()));
  EXPECT_NE(host[31], 20);
  ok(cudaEventSynchronize(record(stream)));
  EXPECT_EQ(host[31], 20);

  ok(cudaMemcpyAsync(values.get(), host, 128, cudaMemcpyDefault, stream));
  host[7] = 0;
  expect_fault(cudaErrorLaunchFailure, {"the host changed the pinned source"});
  ok(cudaFreeHost(host));
}

}  // namespace
}  // namespace ab::sim
