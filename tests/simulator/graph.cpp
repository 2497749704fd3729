// The part of the device that builds, instantiates and runs graphs and their loops.
#include <format>

#include "tests/simulator/device.h"

namespace ab::sim {

Graph::Node& Device::add_loop(cudaGraph_t graph, uint64_t condition, std::set<size_t> after) {
  for (cudaGraph_t owner = graph; owner != nullptr; owner = graphs[owner].parent) {
    for (const auto& candidate : graphs[owner].conditions) {
      if (candidate->handle != condition) continue;
      if (std::exchange(candidate->has_node, true)) {
        throw Error(cudaErrorInvalidValue, "the conditional handle already has a node");
      }
      cudaGraph_t body = graphs.add({});
      graphs[body].parent = graph;
      return graphs[graph].nodes.emplace_back(
          Graph::Node{{"WHILE node", nullptr}, std::move(after), false, condition, body});
    }
  }
  throw Error(cudaErrorInvalidValue,
              "the conditional handle belongs to neither this graph nor one that encloses it");
}

void Device::destroy_graph(cudaGraph_t graph) {
  const Graph doomed = graphs.remove(graph);
  for (const Graph::Node& node : doomed.nodes) {
    if (node.body != nullptr) destroy_graph(node.body);
  }
}

ExecutableGraph Device::instantiate(cudaGraph_t graph) {
  if (graphs[graph].parent != nullptr) {
    throw Error(cudaErrorInvalidValue, "the body of a loop cannot be instantiated");
  }
  ExecutableGraph executable;
  executable.nodes = instantiate_nodes(graphs[graph], executable);
  ++counters.graph_instantiations;
  return executable;
}

std::vector<ExecutableGraph::Node> Device::instantiate_nodes(const Graph& graph,
                                                             ExecutableGraph& owner) {
  if (graph.unfinished) {
    throw Error(cudaErrorIllegalState, "a capture into the graph or a body is unfinished");
  }
  for (const auto& condition : graph.conditions) {
    if (!condition->has_node)
      throw Error(cudaErrorInvalidValue, "a conditional handle has no node");
    if (condition.use_count() > 1) {
      throw Error(cudaErrorNotSupported,
                  "a graph with loops can have only one executable at a time");
    }
    owner.conditions.push_back(condition);
  }
  std::vector<ExecutableGraph::Node> nodes;
  // A timeline must be totally ordered, so only one of a node's dependants may continue it.
  std::set<size_t> continued;
  for (const Graph::Node& node : graph.nodes) {
    const auto previous =
        std::ranges::find_if(node.after, [&](size_t i) { return !continued.contains(i); });
    const bool continues = previous != node.after.end();
    if (continues) continued.insert(*previous);
    const Timeline timeline = continues ? nodes[*previous].timeline : ordering.new_timeline();
    nodes.push_back({node.work, node.after, timeline, node.condition, {}});
    if (node.body != nullptr) nodes.back().body = instantiate_nodes(graphs[node.body], owner);
  }
  return nodes;
}

void Device::run_nodes(const std::vector<ExecutableGraph::Node>& nodes, Clock& clock,
                       const std::string& prefix) {
  std::vector<Clock> clocks(nodes.size(), clock);
  for (size_t i = 0; i < nodes.size(); ++i) {
    const ExecutableGraph::Node& node = nodes[i];
    const std::string place = prefix + std::to_string(i);
    for (const size_t earlier : node.after) ordering.join(clocks[i], clocks[earlier]);
    if (node.condition == 0) {
      execute(node.work, node.timeline, clocks[i], place);
    } else {
      bool again = false;
      const Work test{node.work.name, [&] { again = memory.read_condition(node.condition); }};
      for (uint64_t trip = 0;; ++trip) {
        execute(test, node.timeline, clocks[i], place);
        if (!std::exchange(again, false)) break;
        run_nodes(node.body, clocks[i], std::format("{}, trip {}, node ", place, trip));
      }
    }
    ordering.join(clock, clocks[i]);
  }
}

}  // namespace ab::sim
