#include <algorithm>
#include <cmath>

#include "passes/cost.h"
#include "passes/passes.h"
#include "passes/sweep.h"

namespace ab::passes {
namespace {

using namespace ir;
using Part = Step::Part;

constexpr int kThreads = 256;
/// For a block that makes only tables. Each of its warps repeats the sample's scalar work.
constexpr int kNarrowThreads = 128;
/// Above this many elements, a block that sweeps an image alone gets `image_threads`.
constexpr int kLargeImageElements = 8192;
constexpr int kMaxTiles = 1024;
/// For extents that are known only when a sample runs.
constexpr int kRaggedTiles = 64;

/// Whether the only tensors are small fields that are read, and outputs that are lists of scalars.
bool fits_lanes(const Program& program) {
  bool fits = takes_records(program);
  walk(program.body, [&](const Op& op) {
    const auto is_field = [&](const Value& value) {
      return std::ranges::contains(program.body.args, value);
    };
    const bool stacks_output = op.code == Opcode::Generate && op.operands.empty() &&
                               std::ranges::contains(program.body.yields, op.result());
    if (op.code == Opcode::Callback) fits = false;
    if (op.code == Opcode::Load) fits = fits && is_field(op.operands[0]);
    if (op.callee || op.kind() == OpClass::Stage ||
        std::ranges::any_of(op.results, &Value::is_tensor)) {
      fits = fits && stacks_output;
    }
  });
  return fits && std::ranges::all_of(program.outputs,
                                     [](const Field& output) { return output.type.is_static(); });
}

class Partitioner {
 public:
  Partitioner(Plan& plan, const Splits& splits)
      : plan_(plan), splits_(splits), constants_(constants(plan.program->body)) {
    const Region& body = plan.program->body;
    Cursor cursor;
    small_work(cursor);  // so that there is always a first node, and it takes these:
    const auto rest = filter_point();
    Values early = body.args;
    if (rest != body.ops.begin()) {
      stores_outputs_ = false;
      visit(body.ops.begin(), rest, cursor);
      for (auto op = body.ops.begin(); op != rest; ++op)
        early.insert(early.end(), op->results.begin(), op->results.end());
      plan.nodes.back().filters = stores_outputs_ = true;
      cursor = {.list = plan.kept = plan.lists++, .after = cursor.after};
    }
    store_outputs(early, cursor);
    visit(rest, body.ops.end(), cursor);
    if (plan.nodes.size() > 1 && plan.nodes[0].steps.empty()) drop_first();
    if (plan.target == Target::Cpu && fits_lanes(*plan.program))
      plan.nodes[0].mapping = Mapping::Lanes;
  }

 private:
  /// The end of the work on one list.
  struct Cursor {
    int list = 0;
    int graph = 0;
    std::vector<int> after = {};
    bool open = false;  ///< whether the last node can take more small work
  };

  using Position = std::list<Op>::const_iterator;

  /// The op after the last that can end a sample, if from there on the kept samples can write every
  /// dense output straight to its final row. Otherwise the first op.
  Position filter_point() const {
    const std::list<Op>& ops = plan_.program->body.ops;
    if (plan_.target == Target::Cpu || !plan_.can_drop()) return ops.begin();
    const auto rest = std::find_if(ops.rbegin(), ops.rend(), can_fail).base();
    const auto writes_dense_output = [&](const Op& op) {
      if (op.kind() != OpClass::Stage || !op.result().is_tensor()) return false;
      const Placement& at = plan_.memory.placements.at(op.result());
      return at.output && !at.on_demand;
    };
    const bool fits =
        std::none_of(ops.begin(), rest,
                     [&](const Op& op) { return contains(op, writes_dense_output); }) &&
        std::none_of(rest, ops.end(), [&](const Op& op) {
          return splits_.contains(&op) && contains(op, writes_dense_output);
        });
    return fits ? rest : ops.begin();
  }

  Node& add(Cursor& cursor, bool open) {
    plan_.nodes.push_back({.list = cursor.list,
                           .threads = kThreads,
                           .resident_threads = 2 * kThreads,
                           .graph = cursor.graph,
                           .after = cursor.after});
    cursor.after = {static_cast<int>(plan_.nodes.size()) - 1};
    cursor.open = open;
    return plan_.nodes.back();
  }

  Node& small_work(Cursor& cursor) { return cursor.open ? plan_.nodes.back() : add(cursor, true); }

  void drop_first() {
    plan_.nodes.erase(plan_.nodes.begin());
    for (Node& node : plan_.nodes) {
      std::erase(node.after, 0);
      for (int& index : node.after) --index;
    }
  }

  void store_outputs(const Values& values, Cursor& cursor) {
    const Values& outputs = plan_.program->body.yields;
    for (size_t i = 0; i < outputs.size() && stores_outputs_; ++i) {
      if (outputs[i].is_tensor() || !std::ranges::contains(values, outputs[i])) continue;
      small_work(cursor).steps.push_back({Part::Output, nullptr, static_cast<int>(i)});
    }
  }

  void visit(const Region& region, Cursor& cursor) {
    visit(region.ops.begin(), region.ops.end(), cursor);
  }

  void visit(Position next, Position end, Cursor& cursor) {
    while (next != end) {
      const Op& op = *next++;
      if (splits_.contains(&op)) {
        op.code == Opcode::Loop ? loop(op, cursor) : split(op, cursor);
      } else if (plan_.target == Target::Cuda && (wants_tiles(op) || plan_.spans_batch(op))) {
        tiles(op, cursor);
      } else if (op.code != Opcode::Const && op.code != Opcode::ConstTensor) {
        whole(op, small_work(cursor));
      }
      store_outputs(op.results, cursor);
    }
  }

  void whole(const Op& op, Node& node) const {
    node.steps.push_back({Part::Whole, &op});
    if (plan_.target == Target::Cpu) return;
    if (contains(op, [&](const Op& o) {
          return o.kind() == OpClass::Stage && !is_tiny(o, constants_);
        })) {
      if (node.mapping != Mapping::Block) node.threads = kNarrowThreads;
      node.mapping = Mapping::Block;
      node.resident_threads = plan_.schedule.block_resident_threads;
    }
    if (contains(op, [](const Op& o) { return pixel_work(o) > 2 * kThreads; }))
      node.threads = std::max(node.threads, kThreads);
    if (contains(op, [](const Op& o) { return pixel_work(o) > kLargeImageElements; }))
      node.threads = plan_.schedule.image_threads;
  }

  void tiles(const Op& op, Cursor& cursor) {
    const bool reserved = plan_.memory.placements.at(op.result()).on_demand;
    if (reserved) small_work(cursor).steps.push_back({Part::Reserve, &op});
    Node& node = add(cursor, false);
    node.mapping = Mapping::Tiles;
    node.steps.push_back({reserved ? Part::Fill : Part::Whole, &op});
    const Sweep sweep(op, constants_);
    const ScheduleParameters& schedule = plan_.schedule;
    node.threads = schedule.tile_threads;
    node.resident_threads =
        sweep.filter ? schedule.filter_resident_threads : schedule.tile_resident_threads;
    double per_warp = kWarpLanes * (sweep.filter ? schedule.filter_points : schedule.tile_points);
    if (sweep.kind == Sweep::Kind::Rows) {
      const double width = points({sweep.domain.back()});
      per_warp = std::max(1.0, std::floor(per_warp / width)) * width;
    }
    const double blocks = std::ceil(points(sweep.domain) * kWarpLanes / (per_warp * node.threads));
    node.tiles = std::clamp<double>(
        blocks, 1,
        op.result().type().is_static() || plan_.is_whole_batch ? kMaxTiles : kRaggedTiles);
  }

  void split(const Op& op, Cursor& cursor) {
    const int first_list = plan_.lists;
    plan_.lists += std::ssize(op.regions);
    Node& node = add(cursor, false);
    node.split = &op;
    node.first_list = first_list;
    node.selector = op.operands[0];
    std::vector<int> ends;
    for (size_t i = 0; i < op.regions.size(); ++i) {
      Cursor arm{first_list + static_cast<int>(i), cursor.graph, cursor.after};
      visit(op.regions[i], arm);
      if (arm.after != cursor.after) ends.push_back(arm.after[0]);
    }
    if (!ends.empty()) cursor.after = ends;
    add(cursor, true).steps.push_back({Part::Merge, &op});
  }

  void loop(const Op& op, Cursor& cursor) {
    const Value selector(Type{DType::I32});
    Cursor body{plan_.lists++, plan_.graphs++};
    const auto choose_samples = [&](Part part, Cursor& at) {
      small_work(at).steps.push_back({.part = part, .op = &op, .selector = selector});
      Node& node = add(at, false);
      node.split = &op;
      node.first_list = body.list;
      node.selector = selector;
      node.repeats = body.graph;
    };
    choose_samples(Part::Enter, cursor);
    visit(op.body(), body);
    choose_samples(Part::Advance, body);
    add(cursor, true).steps.push_back({Part::Leave, &op});
  }

  Plan& plan_;
  const Splits& splits_;
  ValueMap<Scalar> constants_;
  bool stores_outputs_ = true;
};

}  // namespace

void partition(Plan& plan, const Splits& splits) { const Partitioner partitioner(plan, splits); }

}  // namespace ab::passes
