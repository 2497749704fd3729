// Conditional WHILE nodes.
#include <malloc.h>

#include "tests/simulator/tests/compiled_kernels.h"
#include "tests/simulator/tests/harness.h"

namespace ab::sim {
namespace {

class Loops : public SimulatorTest {
 protected:
  struct Loop {
    cudaGraphConditionalHandle handle;
    cudaGraph_t body;
  };

  void SetUp() override {
    SimulatorTest::SetUp();
    ok(cudaStreamBeginCapture(main_, cudaStreamCaptureModeThreadLocal));
  }

  static cudaGraphConditionalHandle new_handle(cudaStream_t stream) {
    cudaStreamCaptureStatus status{};
    cudaGraph_t graph = nullptr;
    cudaGraphConditionalHandle handle = 0;
    ok(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph));
    ok(cudaGraphConditionalHandleCreate(&handle, graph, 0, 0));
    return handle;
  }

  static cudaError_t add_node(cudaStream_t stream, Loop& loop, unsigned bodies = 1) {
    cudaStreamCaptureStatus status{};
    cudaGraph_t graph = nullptr;
    const cudaGraphNode_t* after = nullptr;
    size_t count = 0;
    ok(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph, &after, nullptr, &count));
    cudaGraphNodeParams parameters{};
    parameters.type = cudaGraphNodeTypeConditional;
    parameters.conditional.handle = loop.handle;
    parameters.conditional.type = cudaGraphCondTypeWhile;
    parameters.conditional.size = bodies;
    cudaGraphNode_t node = nullptr;
    const cudaError_t error = cudaGraphAddNode(&node, graph, after, nullptr, count, &parameters);
    if (error != cudaSuccess) return error;
    loop.body = parameters.conditional.phGraph_out[0];
    return cudaStreamUpdateCaptureDependencies(stream, &node, nullptr, 1,
                                               cudaStreamSetCaptureDependencies);
  }

  /// Adds `trips` to the counter, and loops while that is positive.
  static Loop add_loop(cudaStream_t stream, const Buffer<int>& counter, int trips) {
    Loop loop{new_handle(stream), nullptr};
    launch_count(loop.handle, counter.get(), trips, stream);
    ok(add_node(stream, loop));
    return loop;
  }

  /// The body is what `work` issues, then a kernel that counts down.
  void fill(const Loop& loop, const Buffer<int>& counter, const std::function<void()>& work) {
    ok(cudaStreamBeginCaptureToGraph(main_, loop.body, nullptr, nullptr, 0,
                                     cudaStreamCaptureModeThreadLocal));
    work();
    launch_count(loop.handle, counter.get(), -1, main_);
    ok(cudaStreamEndCapture(main_, nullptr));
  }

  void end() { ok(cudaStreamEndCapture(main_, &graph_)); }
  cudaError_t instantiate() { return cudaGraphInstantiate(&executable_, graph_); }

  void run(int launches = 1) {
    ok(instantiate());
    ok(cudaGraphDestroy(graph_));
    for (int i = 0; i < launches; ++i) ok(cudaGraphLaunch(executable_, main_));
  }

  void affine(int scale, int shift, cudaStream_t stream, int first = 0) const {
    launch_affine(values_.get() + first, 32, scale, shift, stream);
  }

  const Buffer<int> values_{std::vector<int>(64)};
  const Buffer<int> outer_{std::vector<int>(1)};
  const Buffer<int> inner_{std::vector<int>(1)};
  cudaStream_t main_ = new_stream();
  cudaStream_t side_ = new_stream();
  cudaGraph_t graph_ = nullptr;
  cudaGraphExec_t executable_ = nullptr;
};

TEST_F(Loops, ZeroTrips) {
  const Loop loop = add_loop(main_, outer_, 0);
  affine(1, 7, main_);
  end();
  fill(loop, outer_, [&] { affine(1, 1, main_); });
  run();
  EXPECT_EQ(values_.read()[0], 7);
  EXPECT_EQ(counters().kernel_launches, 2);
}

TEST_F(Loops, ManyTripsKeepMemoryFlat) {
  const Loop loop = add_loop(main_, outer_, 10'000);
  end();
  int* host = nullptr;
  ok(cudaMallocHost(reinterpret_cast<void**>(&host), sizeof(int)));
  fill(loop, outer_, [&] {
    affine(1, 1, main_);
    ok(cudaMemcpyAsync(host, values_.get(), sizeof(int), cudaMemcpyDefault, main_));
    ok(cudaMemcpyAsync(inner_.get(), host, sizeof(int), cudaMemcpyDefault, main_));
  });
  const size_t before = mallinfo2().uordblks;
  run();
  EXPECT_LT(mallinfo2().uordblks, before + 100'000);
  EXPECT_EQ(inner_.read()[0], 10'000);
  EXPECT_EQ(*host, 10'000);
  EXPECT_EQ(counters().kernel_launches, 20'001);
  EXPECT_EQ(counters().direct_launches, 0);
  ok(cudaFreeHost(host));
}

TEST_F(Loops, NestOnJoinedStreamsAndReplay) {
  order(main_, side_);
  const Loop outer = add_loop(side_, outer_, 3);
  order(side_, main_);
  end();
  Loop inner{};
  fill(outer, outer_, [&] {
    inner = add_loop(main_, inner_, 4);
    affine(2, 0, main_);
  });
  fill(inner, inner_, [&] { affine(1, 1, main_); });
  run(2);
  int expected = 0;
  for (int trip = 0; trip < 2 * 3; ++trip) expected = (expected + 4) * 2;
  EXPECT_EQ(values_.read()[0], expected);
  EXPECT_EQ(counters().kernel_launches, 2 * (1 + 3 * (3 + 4 * 2)));
}

TEST_F(Loops, ForkedBodyIsOrderedAcrossTripsAndOutOfTheLoop) {
  const Loop loop = add_loop(main_, outer_, 5);
  launch_affine(values_.get(), 64, 10, 0, main_);
  end();
  fill(loop, outer_, [&] {
    launch_affine(values_.get(), 64, 1, 1, main_);
    order(main_, side_);
    affine(1, 1, main_);
    affine(1, 2, side_, 32);
    order(side_, main_);
  });
  run();
  EXPECT_EQ(values_.read()[0], 100);
  EXPECT_EQ(values_.read()[32], 150);
}

TEST_F(Loops, DroppedDependencyInABodyRaces) {
  const Loop loop = add_loop(main_, outer_, 5);
  end();
  fill(loop, outer_, [&] {
    order(main_, side_);
    affine(1, 1, main_);
    affine(1, 1, side_);
    order(side_, main_);
  });
  run();
  expect_fault(cudaErrorLaunchFailure, {"race", "trip 0, node 1", "trip 0, node 0"});
}

TEST_F(Loops, WorkBesideALoopRacesWithItsFirstTrip) {
  const Program write("KERNEL k(int* values, const int* left) { values[*left] = 1; }");
  order(main_, side_);
  const Loop loop = add_loop(main_, outer_, 9);
  ok(cudaMemsetAsync(values_.get() + 9, 0, sizeof(int), side_));
  order(side_, main_);
  end();
  fill(loop, outer_, [&] { write.launch({1, 1, main_}, values_.get(), outer_.get()); });
  run();
  expect_fault(cudaErrorLaunchFailure, {"race", "memset", "trip 0"});
}

TEST_F(Loops, HandleDoesNotKeepItsValueBetweenLaunches) {
  const Program once(R"(
    extern "C" __device__ __cudart_builtin__ void cudaGraphSetConditional(u64, u32);
    KERNEL k(u64 handle, int* runs) { if (++*runs == 1) cudaGraphSetConditional(handle, 0); })");
  Loop loop{new_handle(main_), nullptr};
  once.launch({1, 1, main_}, loop.handle, outer_.get());
  ok(add_node(main_, loop));
  end();
  run();
  ok(cudaStreamSynchronize(main_));
  ok(cudaGraphLaunch(executable_, main_));
  expect_fault(cudaErrorLaunchFailure, {"WHILE node", "not set in this launch"});
  launch_count(loop.handle, outer_.get(), 0, main_);
  expect_fault(cudaErrorIllegalAddress, {"not a conditional handle of a running graph"});
}

TEST_F(Loops, NodeMustFollowTheKernelThatSetsItsHandle) {
  Loop loop{new_handle(main_), nullptr};
  order(main_, side_);
  launch_count(loop.handle, outer_.get(), 0, side_);
  ok(add_node(main_, loop));
  order(side_, main_);
  end();
  run();
  expect_fault(cudaErrorLaunchFailure, {"WHILE node", "race", "conditional handle"});
}

TEST_F(Loops, OnlyOneThreadMaySetAHandle) {
  Loop loop{new_handle(main_), nullptr};
  launch_count(loop.handle, outer_.get(), 0, main_, 2);
  ok(add_node(main_, loop));
  end();
  run();
  expect_fault(cudaErrorLaunchFailure, {"sets a conditional handle twice"});
}

TEST_F(Loops, BrokenRulesAreRefused) {
  const cudaError_t invalid = cudaErrorInvalidValue;
  Loop first = add_loop(main_, outer_, 1);
  const Loop second = add_loop(main_, outer_, 1);
  Loop spare{new_handle(main_), nullptr};
  expect_refusal(invalid, "already has a node", [&] { return add_node(main_, first); });
  expect_refusal(invalid, "exactly one body", [&] { return add_node(main_, spare, 2); });
  end();
  expect_refusal(invalid, "has no node", [&] { return instantiate(); });
  Loop nested{};
  fill(first, outer_, [&] {
    ok(add_node(main_, spare));
    nested = add_loop(main_, inner_, 0);
    expect_refusal(cudaErrorIllegalState, "unfinished", [&] { return instantiate(); });
  });
  fill(second, outer_, [&] {
    expect_refusal(invalid, "neither this graph", [&] { return add_node(main_, nested); });
  });
  expect_refusal(invalid, "belongs to a loop", [&] { return cudaGraphDestroy(first.body); });
  expect_refusal(invalid, "body of a loop",
                 [&] { return cudaGraphInstantiate(&executable_, first.body); });
  ok(instantiate());
  expect_refusal(cudaErrorNotSupported, "only one executable", [&] { return instantiate(); });
  ok(cudaGraphExecDestroy(executable_));
  ok(instantiate());
  ok(cudaGraphDestroy(graph_));
  expect_refusal(cudaErrorInvalidResourceHandle, "destroyed",
                 [&] { return cudaGraphConditionalHandleCreate(&spare.handle, first.body, 0, 0); });
}

}  // namespace
}  // namespace ab::sim
