#include "tests/simulator/device.h"

#include <cstdio>
#include <format>
#include <print>

namespace ab::sim {
namespace {

[[noreturn]] void invalidate(Capture& capture, cudaError_t code, const char* reason) {
  capture.invalidated = true;
  throw Error(code, "{}", reason);
}

void check_valid(const Capture& capture) {
  if (capture.invalidated) {
    throw Error(cudaErrorStreamCaptureInvalidated, "an earlier error invalidated the capture");
  }
}

}  // namespace

Device& Device::instance() {
  // Never destroyed, because other static destructors make CUDA calls.
  static auto* device = new Device;
  return *device;
}

Device::Device() { legacy_.timeline = ordering.new_timeline(); }

cudaStream_t Device::create_stream(bool blocking) {
  return streams_.add({.timeline = ordering.new_timeline(), .blocking = blocking});
}

void Device::destroy_stream(cudaStream_t handle) {
  Stream& doomed = streams_[handle];
  if (doomed.position.capture) {
    invalidate(*doomed.position.capture, cudaErrorStreamCaptureUnsupported,
               "the stream is being captured");
  }
  // Its work goes on, and the legacy stream still waits for that.
  if (doomed.blocking) ordering.join(legacy_.position.clock, doomed.position.clock);
  streams_.remove(handle);
}

Stream& Device::stream(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) return legacy_;
  if (handle != cudaStreamPerThread) return streams_[handle];
  thread_local cudaStream_t own = create_stream(true);
  return streams_[own];
}

void Device::order_with_legacy_stream(Stream& stream) {
  if (&stream != &legacy_) {
    if (stream.blocking) ordering.join(stream.position.clock, legacy_.position.clock);
    return;
  }
  for (auto& [handle, other] : streams_.objects) {
    if (!other.blocking) continue;
    if (other.position.capture) {
      invalidate(*other.position.capture, cudaErrorStreamCaptureImplicit,
                 "the legacy stream would wait for a blocking stream that is being captured");
    }
    ordering.join(legacy_.position.clock, other.position.clock);
  }
}

void Device::execute(const Work& work, Timeline timeline, Clock& clock, std::string_view place) {
  if (fault_) return;
  ordering.begin(timeline, clock, std::format("{} ({})", work.name, place));
  counters.kernel_launches += work.is_kernel;
  try {
    work.run();
  } catch (const Error& error) {
    raise(Fault(error.code, "{}: {}", ordering.current()->name, error.what()));
  }
}

void Device::submit(Stream& stream, Work work) {
  Position& position = stream.position;
  if (position.capture) {
    check_valid(*position.capture);
    std::deque<Graph::Node>& nodes = graphs[position.capture->graph].nodes;
    nodes.push_back({std::move(work), std::move(position.nodes), true});
    position.nodes = {nodes.size() - 1};
    return;
  }
  order_with_legacy_stream(stream);
  counters.direct_launches += work.is_kernel && !fault_;
  execute(work, stream.timeline, position.clock,
          &stream == &legacy_ ? "default stream" : std::format("stream {}", stream.timeline));
}

Position Device::record(Stream& stream) {
  if (stream.position.capture) {
    check_valid(*stream.position.capture);
  } else {
    order_with_legacy_stream(stream);
  }
  return stream.position;
}

void Device::wait(Stream& stream, const Position& event) {
  Position& position = stream.position;
  if (event.capture && event.capture->ended) {
    throw Error(cudaErrorCapturedEvent, "the event was last recorded in a capture that has ended");
  }
  if (position.capture && !event.capture) {
    invalidate(*position.capture, cudaErrorStreamCaptureIsolation,
               "a captured stream cannot wait for an event recorded outside its capture");
  }
  if (!event.capture) {
    order_with_legacy_stream(stream);
    return ordering.join(position.clock, event.clock);
  }
  check_valid(*event.capture);
  if (&stream == &legacy_) {
    invalidate(*event.capture, cudaErrorStreamCaptureImplicit,
               "the legacy stream cannot join a capture");
  }
  if (!position.capture) {
    position.capture = event.capture;
    event.capture->streams.push_back(&stream);
  } else if (position.capture != event.capture) {
    event.capture->invalidated = true;
    invalidate(*position.capture, cudaErrorStreamCaptureMerge, "two captures cannot merge");
  }
  position.nodes.insert(event.nodes.begin(), event.nodes.end());
}

void Device::synchronize(Stream& stream) {
  if (stream.position.capture) {
    invalidate(*stream.position.capture, cudaErrorStreamCaptureUnsupported,
               "the host cannot wait for a stream that is being captured");
  }
  if (&stream == &legacy_) order_with_legacy_stream(stream);
  synchronize(stream.position);
}

void Device::synchronize(const Position& event) {
  if (event.capture) {
    invalidate(*event.capture, cudaErrorCapturedEvent, "the event was last recorded in a capture");
  }
  check_not_capturing();
  ordering.complete(event.clock);
  finish_transfers();
  if (fault_) throw Fault(*fault_);
}

void Device::synchronize_device() {
  for (const auto& capture : captures_) capture->invalidated = true;
  if (!captures_.empty()) {
    throw Error(cudaErrorStreamCaptureUnsupported,
                "the host cannot wait for the device while any stream is being captured");
  }
  drain();
  if (fault_) throw Fault(*fault_);
}

void Device::drain() {
  ordering.complete_all();
  finish_transfers();
}

void Device::finish_transfers() {
  while (true) {
    try {
      return pinned.finish_completed();
    } catch (const Fault& fault) {
      raise(fault);
    }
  }
}

void Device::begin_capture(Stream& stream, cudaStreamCaptureMode mode, cudaGraph_t graph) {
  if (&stream == &legacy_) {
    throw Error(cudaErrorStreamCaptureUnsupported, "the legacy stream cannot be captured");
  }
  if (stream.position.capture) throw Error(cudaErrorIllegalState, "the stream is already captured");
  const bool is_new = graph == nullptr;
  if (is_new) graph = graphs.add({});
  if (std::exchange(graphs[graph].unfinished, true)) {
    throw Error(cudaErrorIllegalState, "another capture into the graph is unfinished");
  }
  stream.position.capture = captures_.emplace_back(std::make_shared<Capture>(
      Capture{++captures_begun_, graph, is_new, {&stream}, std::this_thread::get_id(), mode}));
}

cudaGraph_t Device::end_capture(Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.position.capture;
  if (!capture) throw Error(cudaErrorIllegalState, "the stream is not being captured");
  if (&stream != capture->streams.front()) {
    invalidate(*capture, cudaErrorStreamCaptureUnmatched, "another stream began the capture");
  }
  if (capture->mode != cudaStreamCaptureModeRelaxed &&
      capture->thread != std::this_thread::get_id()) {
    invalidate(*capture, cudaErrorStreamCaptureWrongThread, "another thread began the capture");
  }
  std::set<size_t> joined = stream.position.nodes;
  for (Stream* member : capture->streams) {
    member->position.capture.reset();
    member->position.nodes.clear();
  }
  capture->ended = true;
  std::erase(captures_, capture);

  Graph& graph = graphs[capture->graph];
  try {
    check_valid(*capture);
    for (size_t i = graph.nodes.size(); i-- > 0;) {
      Graph::Node& node = graph.nodes[i];
      if (std::exchange(node.must_join, false) && !joined.contains(i)) {
        throw Error(cudaErrorStreamCaptureUnjoined,
                    "{} was not joined back to the stream that began the capture", node.work.name);
      }
      joined.insert(node.after.begin(), node.after.end());
    }
  } catch (const Error&) {
    if (capture->owns_graph) destroy_graph(capture->graph);
    throw;
  }
  graph.unfinished = false;
  return capture->graph;
}

void Device::check_not_capturing() {
  const cudaStreamCaptureMode mode = host_thread().capture_mode;
  if (mode == cudaStreamCaptureModeRelaxed) return;
  for (const auto& capture : captures_) {
    const bool own = capture->thread == std::this_thread::get_id();
    if (own ? capture->mode != cudaStreamCaptureModeRelaxed
            : capture->mode == cudaStreamCaptureModeGlobal && mode == cudaStreamCaptureModeGlobal) {
      invalidate(*capture, cudaErrorStreamCaptureUnsupported, "not permitted during a capture");
    }
  }
}

void Device::launch(ExecutableGraph& executable, Stream& stream) {
  if (stream.position.capture) {
    invalidate(*stream.position.capture, cudaErrorStreamCaptureUnsupported,
               "a graph cannot be launched into a capture");
  }
  order_with_legacy_stream(stream);
  ++counters.graph_launches;
  // Launches of one executable graph never overlap, even on different streams.
  Clock& end = stream.position.clock;
  ordering.join(end, executable.last_launch);
  for (const auto& each : executable.conditions) memory.reset_condition(each->handle, true);
  run_nodes(executable.nodes, end, "graph node ");
  for (const auto& each : executable.conditions) memory.reset_condition(each->handle, false);
  executable.last_launch = end;
}

void Device::raise(const Fault& fault) {
  if (fault_) return;
  fault_ = fault;
  std::println(stderr, "simulator: fault: {}", fault.what());
}

std::optional<std::string> Device::take_fault() {
  if (!fault_) return std::nullopt;
  // Work in flight died with the fault, so nothing later can race with it.
  drain();
  last_error() = cudaSuccess;
  return std::exchange(fault_, std::nullopt)->what();
}

HostThread& host_thread() {
  thread_local HostThread thread;
  return thread;
}

cudaError_t& last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

cudaError_t api_call(const char* name, const std::function<void(Device&)>& body) {
  Device& device = Device::instance();
  const std::lock_guard lock(device.mutex);
  if (!host_thread().has_device) device.calls_without_device.insert(name);
  try {
    body(device);
    return cudaSuccess;
  } catch (const Fault& fault) {
    device.raise(fault);
    return last_error() = fault.code;
  } catch (const Error& error) {
    std::println(stderr, "simulator: {}: {}", name, error.what());
    return last_error() = error.code;
  }
}

Counters counters() {
  const std::lock_guard lock(Device::instance().mutex);
  return Device::instance().counters;
}

void reset_counters() {
  const std::lock_guard lock(Device::instance().mutex);
  Device::instance().counters = {};
}

std::set<std::string> take_calls_without_device() {
  const std::lock_guard lock(Device::instance().mutex);
  return std::exchange(Device::instance().calls_without_device, {});
}

std::optional<std::string> take_fault() {
  const std::lock_guard lock(Device::instance().mutex);
  return Device::instance().take_fault();
}

}  // namespace ab::sim
