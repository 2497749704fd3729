#include "frontend/flow.h"

#include <algorithm>

#include "frontend/join.h"

namespace ab {
namespace {

Value code_of(Exit exit) { return cast(static_cast<int>(exit), DType::I32); }

void note_homes(const ir::Region& region) {
  for (const ir::Op& op : region.ops) {
    for (const ir::Value& value : op.results) Tracer::current().homes.emplace(value, op.loc);
  }
}

}  // namespace

Flow flow_of(Exit exit, Bindings bindings) {
  return {{{exit, std::move(bindings)}}, code_of(exit)};
}

Block::~Block() {  // NOLINT(bugprone-exception-escape): a block lives inside its trace
  // Guards are still open only when an error ends the trace.
  for (; !guards_.empty(); guards_.pop_back()) Tracer::current().builder.close();
}

Flow Block::trace(const std::function<void()>& body) {
  Tracer& tracer = Tracer::current();
  Block block;
  const Scoped<Block*> innermost(tracer.context.block, &block);
  Flow flow;
  try {
    body();
    flow = flow_of(Exit::Onward, std::move(tracer.bindings));
  } catch (Exited& exited) {
    flow = std::move(exited.flow);
  } catch (const CompileError&) {
    if (!tracer.context.doubt) throw;
    if (!*tracer.context.doubt) *tracer.context.doubt = std::current_exception();
  }
  while (!block.guards_.empty()) {
    tracer.builder.close();
    Guard guard = std::move(block.guards_.back());
    block.guards_.pop_back();
    note_homes(guard.region);
    const At at(guard.loc);
    const Value exit = guard.left.exit;
    if (guard.left.ways.size() == 1) guard.left.exit = code_of(guard.left.ways.begin()->first);
    std::vector<Path> paths;
    paths.push_back({std::move(guard.region), std::move(flow), guard.loc});
    paths.push_back({{}, std::move(guard.left), guard.loc});
    flow = join_paths(exit, std::move(paths));
  }
  return flow;
}

void Block::resume(Flow flow) {
  Tracer& tracer = Tracer::current();
  if (!flow.ways.contains(Exit::Onward)) throw Exited{std::move(flow)};
  tracer.bindings = std::move(flow.ways.extract(Exit::Onward).mapped());
  if (flow.ways.empty()) return;
  Guard& guard =
      tracer.context.block->guards_.emplace_back(Guard{{}, std::move(flow), tracer.builder.loc});
  tracer.builder.open(guard.region, ir::RegionKind::Once);
  tracer.spend();
}

Path trace_path(const Bindings& bindings, const Loc& loc, const std::function<void()>& body) {
  Tracer& tracer = Tracer::current();
  const At at(loc);
  tracer.bindings = bindings;
  Path path{{}, {}, loc};
  path.region = tracer.builder.region(ir::RegionKind::Once, {}, [&](const ir::Values&) {
    tracer.spend();
    path.flow = Block::trace(body);
    return ir::Values{};
  });
  note_homes(path.region);
  return path;
}

Flow join_paths(const Value& selector, std::vector<Path> paths, const char* written_as) {
  Joiner joiner;
  Flow flow;
  List exits;
  for (const Path& path : paths) {
    exits.push_back(path.flow.ways.empty() ? Object(Absent()) : Object(path.flow.exit));
    for (const auto& way : path.flow.ways) flow.ways.try_emplace(way.first);
  }
  for (auto& [exit, bindings] : flow.ways) {
    std::vector<Arrival> arrivals;
    for (const Path& path : paths) {
      const auto way = path.flow.ways.find(exit);
      arrivals.push_back({way == path.flow.ways.end() ? nullptr : &way->second, path.loc});
    }
    joiner.way = static_cast<int>(exit);
    bindings = joiner.join(arrivals);
  }
  if (flow.ways.size() == 1) flow.exit = code_of(flow.ways.begin()->first);
  if (flow.ways.size() > 1) flow.exit = joiner.join(exits).value();

  ir::Builder& builder = Tracer::current().builder;
  ir::Op op{ir::Opcode::Switch, {selector.ssa()}, joiner.holes, 0, written_as};
  for (size_t arm = 0; arm < paths.size(); ++arm) {
    ir::Region& region = paths[arm].region;
    const ir::Builder::Inside inside(builder, region, ir::RegionKind::Once);
    region.yields = joiner.fillers(arm, paths[arm].flow.ways.empty() ? 0 : paths[arm].flow.exit);
  }
  for (Path& path : paths) op.regions.push_back(std::move(path.region));
  builder.emit(std::move(op));
  return flow;
}

Flow redirect(const Flow& flow, std::initializer_list<Exit> exits) {
  std::vector<Path> paths;
  Value selector = cast(0, DType::I32);
  bool changes = false;
  for (const auto& [exit, bindings] : flow.ways) {
    const bool onward = std::ranges::contains(exits, exit);
    changes |= onward;
    selector = where(flow.exit == code_of(exit), paths.size(), selector);
    paths.push_back({{}, flow_of(onward ? Exit::Onward : exit, bindings), here().loc});
  }
  if (!changes) return flow;
  return paths.size() == 1 ? paths[0].flow : join_paths(selector, std::move(paths));
}

}  // namespace ab
