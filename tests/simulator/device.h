// The one simulated device: its memory, streams and captures, and the order between their work.
#pragma once

#include <driver_types.h>

#include <deque>
#include <format>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "tests/simulator/device_memory.h"
#include "tests/simulator/error.h"
#include "tests/simulator/ordering.h"
#include "tests/simulator/pinned_memory.h"
#include "tests/simulator/simulator.h"

namespace ab::sim {

// The limits of compute capability 9.0, on a device of few multiprocessors.
inline constexpr int kMultiprocessors = 4;
inline constexpr int kMaxThreadsPerBlock = 1024;
inline constexpr int kMaxThreadsPerMultiprocessor = 2048;
inline constexpr int kMaxBlocksPerMultiprocessor = 32;
inline constexpr std::array<int, 3> kMaxBlock{1024, 1024, 64};
inline constexpr std::array<int, 3> kMaxGrid{INT32_MAX, 65535, 65535};
inline constexpr size_t kSharedBytesPerBlock = 48 << 10;
inline constexpr size_t kSharedBytesPerBlockOptIn = 227 << 10;
inline constexpr size_t kSharedBytesPerMultiprocessor = 228 << 10;
inline constexpr size_t kMaxParameterBytes = 32764;

/// A launch, copy or memset. It may run many times, as a node of a graph.
struct Work {
  std::string name;
  std::function<void()> run;
  bool is_kernel = false;
};

/// A conditional handle. A graph shares it with its executable, which may outlive the graph.
struct Condition {
  explicit Condition(DeviceMemory& memory)
      : memory(memory), handle(memory.allocate_variable("conditional handle", 1, false)) {}
  Condition(const Condition&) = delete;
  Condition& operator=(const Condition&) = delete;
  ~Condition() { memory.free(handle); }  // NOLINT(bugprone-exception-escape)

  DeviceMemory& memory;
  uint64_t handle;
  bool has_node = false;
};

struct Graph {
  struct Node {
    Work work;
    std::set<size_t> after;  ///< Earlier nodes.
    bool must_join = false;  ///< Before the present capture ends.
    uint64_t condition = 0;  ///< Nonzero for a WHILE node.
    cudaGraph_t body = nullptr;
  };
  std::deque<Node> nodes;  ///< They never move, since callers keep the address of `body`.
  std::vector<std::shared_ptr<Condition>> conditions;
  cudaGraph_t parent = nullptr;  ///< The owner of a loop's body.
  bool unfinished = false;       ///< A capture into it is under way, or has failed.
};

struct ExecutableGraph {
  struct Node {
    Work work;
    std::set<size_t> after;
    Timeline timeline;
    uint64_t condition;
    std::vector<Node> body;
  };
  std::vector<Node> nodes;
  std::vector<std::shared_ptr<Condition>> conditions;  ///< Including those of bodies.
  Clock last_launch;
};

struct Stream;

struct Capture {
  uint64_t id;
  cudaGraph_t graph;
  bool owns_graph;
  std::vector<Stream*> streams;  ///< The first began the capture.
  std::thread::id thread;
  cudaStreamCaptureMode mode;
  bool invalidated = false;
  bool ended = false;
};

/// What later work waits for: a clock, or during a capture some of its nodes. An event is a copy of
/// a stream's position.
struct Position {
  Clock clock;
  std::shared_ptr<Capture> capture;
  std::set<size_t> nodes;
};

struct Stream {
  Timeline timeline = 0;
  bool blocking = true;  ///< Orders itself with the legacy stream.
  Position position{};
  // Lent out by cudaStreamGetCaptureInfo.
  std::vector<cudaGraphNode_t> reported_nodes{};
  std::vector<cudaGraphEdgeData> reported_edges{};
};

/// Objects behind opaque handles. A handle is never reused, so a stale one is always caught.
template <class Handle, class Object>
class Handles {
 public:
  explicit Handles(const char* kind) : kind_(kind) {}

  Handle add(Object object) {
    const auto handle = reinterpret_cast<Handle>(next_ += 16);
    objects.emplace(handle, std::move(object));
    return handle;
  }

  Object& operator[](Handle handle) {
    const auto found = objects.find(handle);
    if (found != objects.end()) return found->second;
    throw Error(cudaErrorInvalidResourceHandle, "the {} was destroyed or never created", kind_);
  }

  Object remove(Handle handle) {
    Object object = std::move((*this)[handle]);
    objects.erase(handle);
    return object;
  }

  std::map<Handle, Object> objects;

 private:
  const char* kind_;
  uintptr_t next_ = 0x1000;
};

/// Work runs as soon as it is issued, which is one order that hardware may choose. Clocks then show
/// whether another order could have differed. Only `mutex` may be used without holding `mutex`.
class Device {
 public:
  static Device& instance();

  cudaStream_t create_stream(bool blocking);
  void destroy_stream(cudaStream_t handle);
  /// Also accepts the handles of the default streams.
  Stream& stream(cudaStream_t handle);

  /// Runs the work, or adds it to the stream's capture. A fault in it becomes the sticky fault.
  void submit(Stream& stream, Work work);
  Position record(Stream& stream);
  void wait(Stream& stream, const Position& event);

  // The host learns that work is complete. These throw the sticky fault, if there is one.
  void synchronize(Stream& stream);
  void synchronize(const Position& event);
  void synchronize_device();
  /// The wait that freeing memory implies. It does not throw the sticky fault.
  void drain();

  /// Captures into a new graph if `graph` is null.
  void begin_capture(Stream& stream, cudaStreamCaptureMode mode, cudaGraph_t graph = nullptr);
  cudaGraph_t end_capture(Stream& stream);
  /// Refuses a call that a capture cannot record, if this thread is subject to one.
  void check_not_capturing();

  /// Appends a WHILE node, with an empty body.
  Graph::Node& add_loop(cudaGraph_t graph, uint64_t condition, std::set<size_t> after);
  /// Also destroys the bodies of its loops.
  void destroy_graph(cudaGraph_t graph);
  ExecutableGraph instantiate(cudaGraph_t graph);
  void launch(ExecutableGraph& executable, Stream& stream);

  /// Keeps and prints the first fault. No work runs until it is taken.
  void raise(const Fault& fault);
  std::optional<std::string> take_fault();

  std::mutex mutex;
  Counters counters;
  std::set<std::string> calls_without_device;
  Ordering ordering;
  DeviceMemory memory{ordering};
  PinnedMemory pinned{ordering};
  Handles<cudaGraph_t, Graph> graphs{"graph"};

 private:
  Device();

  void order_with_legacy_stream(Stream& stream);
  void execute(const Work& work, Timeline timeline, Clock& clock, std::string_view place);
  void finish_transfers();
  std::vector<ExecutableGraph::Node> instantiate_nodes(const Graph& graph, ExecutableGraph& owner);
  /// Runs nodes after all that `clock` covers, and adds them to it.
  void run_nodes(const std::vector<ExecutableGraph::Node>& nodes, Clock& clock,
                 const std::string& prefix);

  Stream legacy_;
  Handles<cudaStream_t, Stream> streams_{"stream"};
  std::vector<std::shared_ptr<Capture>> captures_;
  uint64_t captures_begun_ = 0;
  std::optional<Fault> fault_;
};

/// What the runtime keeps for each host thread.
struct HostThread {
  bool has_device = false;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
};
HostThread& host_thread();

/// The calling thread's result for cudaGetLastError.
cudaError_t& last_error();

/// Runs the body of an entry point under the lock, and turns what it throws into an error code.
cudaError_t api_call(const char* name, const std::function<void(Device&)>& body);

inline void check_flags(uint64_t flags, uint64_t known) {
  if ((flags & ~known) != 0) unsupported(std::format("the flags {:#x}", flags & ~known));
}

/// Refuses a null argument.
template <class T>
T& deref(T* pointer) {
  if (pointer == nullptr) throw Error(cudaErrorInvalidValue, "an argument is null");
  return *pointer;
}

}  // namespace ab::sim
