#include "backend_cuda/graph.h"

#include <ranges>

namespace ab::cuda {
namespace {

// Other threads, the training job's among them, stay free to make any call during a capture.
constexpr cudaStreamCaptureMode kMode = cudaStreamCaptureModeThreadLocal;

class Recorder {
 public:
  Recorder(const Module& module, const uint64_t* table, size_t capacity,
           const AfterNode& after_node)
      : module_(module),
        plan_(module.plan),
        table_(table),
        capacity_(capacity),
        after_node_(after_node),
        streams_(plan_.streams),
        finished_(plan_.nodes.size()),
        bodies_(plan_.graphs),
        conditions_(plan_.graphs) {
    for (Stream& stream : streams_) stream = make_stream();
    for (const Node& node : plan_.nodes) {
      for (const int other : node.waits) {
        if (!finished_[other]) finished_[other] = make_event();
      }
    }
  }

  GraphExec record(const Enqueue& before, const Enqueue& after) {
    check(cudaStreamBeginCapture(origin(), kMode), "begin a graph");
    cudaGraph_t top = capture([&] {
      before(origin());
      queue(0);
      after(origin());
    });
    // If a body fails, `top` is leaked: the driver has then freed a graph that `top` still owns.
    for (int graph = 1; graph < plan_.graphs; ++graph) {
      check(cudaStreamBeginCaptureToGraph(origin(), bodies_[graph], nullptr, nullptr, 0, kMode),
            "begin a loop");
      capture([&] { queue(graph); });
    }
    const Graph owner(top);
    GraphExec runnable;
    check(cudaGraphInstantiateWithFlags(std::out_ptr(runnable), top, 0), "instantiate a graph");
    return runnable;
  }

 private:
  cudaStream_t origin() const { return streams_[0].get(); }

  /// Ends the capture whatever happens, since a capturing stream cannot be destroyed.
  cudaGraph_t capture(const std::function<void()>& queue_all) {
    cudaGraph_t graph = nullptr;
    try {
      queue_all();
    } catch (...) {
      cudaStreamEndCapture(origin(), &graph);
      throw;
    }
    check(cudaStreamEndCapture(origin(), &graph), "finish a graph");
    return graph;
  }

  void queue(int graph) {
    for (const auto [i, node] : std::views::enumerate(plan_.nodes)) {
      if (node.graph != graph) continue;
      cudaStream_t stream = streams_[node.stream].get();
      for (const int other : node.waits)
        check(cudaStreamWaitEvent(stream, finished_[other].get(), 0), "order two streams");
      if (node.starts_loop()) {
        check(cudaGraphConditionalHandleCreate(&conditions_[node.repeats], position(stream).graph,
                                               0, 0),
              "create a loop");
      }
      module_.launch(i, table_, capacity_, node.repeats != 0 ? &conditions_[node.repeats] : nullptr,
                     stream);
      if (after_node_) after_node_(i, stream);
      if (node.starts_loop()) add_loop(node.repeats, stream);
      if (finished_[i]) check(cudaEventRecord(finished_[i].get(), stream), "order two streams");
    }
  }

  struct Position {
    cudaGraph_t graph = nullptr;
    const cudaGraphNode_t* last = nullptr;
    size_t count = 0;
  };

  // CUDA 13 added edge data to these calls.
#if CUDART_VERSION >= 13000
#define AB_NO_EDGE_DATA nullptr,
#else
#define AB_NO_EDGE_DATA
#endif

  static Position position(cudaStream_t stream) {
    Position at;
    cudaStreamCaptureStatus status{};
    check(cudaStreamGetCaptureInfo(stream, &status, nullptr, &at.graph, &at.last,
                                   AB_NO_EDGE_DATA & at.count),
          "create a loop");
    return at;
  }

  void add_loop(int body, cudaStream_t stream) {
    cudaGraphNodeParams parameters{};
    parameters.type = cudaGraphNodeTypeConditional;
    parameters.conditional.handle = conditions_[body];
    parameters.conditional.type = cudaGraphCondTypeWhile;
    parameters.conditional.size = 1;
    const Position at = position(stream);
    cudaGraphNode_t loop = nullptr;
    check(cudaGraphAddNode(&loop, at.graph, at.last, AB_NO_EDGE_DATA at.count, &parameters),
          "create a loop");
    check(cudaStreamUpdateCaptureDependencies(stream, &loop, AB_NO_EDGE_DATA 1,
                                              cudaStreamSetCaptureDependencies),
          "create a loop");
    bodies_[body] = parameters.conditional.phGraph_out[0];
  }

  const Module& module_;
  const Plan& plan_;
  const uint64_t* table_;
  size_t capacity_;
  const AfterNode& after_node_;
  std::vector<Stream> streams_;
  std::vector<Event> finished_;
  std::vector<cudaGraph_t> bodies_;
  std::vector<cudaGraphConditionalHandle> conditions_;
};

}  // namespace

GraphExec capture_graph(const Module& module, const uint64_t* table, size_t capacity,
                        const Enqueue& before, const Enqueue& after, const AfterNode& after_node) {
  return Recorder(module, table, capacity, after_node).record(before, after);
}

}  // namespace ab::cuda
