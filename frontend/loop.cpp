#include "frontend/loop.h"

#include <algorithm>
#include <format>

#include "frontend/flow.h"
#include "frontend/join.h"
#include "frontend/probe.h"

namespace ab {
namespace {

using TripFn = std::function<void(const Value& trip)>;

[[noreturn]] void leave(Exit exit) { throw Exited{flow_of(exit, Tracer::current().bindings)}; }

[[noreturn]] void leave_loop(Exit exit, std::string_view word, const Where& where) {
  const At at(where);
  if (!Tracer::current().context.in_loop) refuse(std::format("'{}' is outside a loop", word));
  leave(exit);
}

/// Whether a body traced from `a` would serve for `b`, given that the same leaves are holes.
bool same_forms(const Bindings& a, const Bindings& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return x.second == y.second || (x.second->fault.empty() == y.second->fault.empty() &&
                                    x.second->object.signature() == y.second->object.signature());
  });
}

class LoopTracer {
 public:
  explicit LoopTracer(const TripFn& trip)
      : tracer_(Tracer::current()), trip_(trip), initial_(tracer_.bindings) {}

  /// Emits the loop. No sample leaves it onward.
  Flow trace() {
    const auto ordinals = tracer_.calls.back().ordinals;
    Bindings head = initial_;
    ir::Values carried;
    // What a trip starts from is the join of what the loop starts from and what a trip ends with.
    // Each round can only add a carried value or widen a type, so this settles.
    while (true) {
      tracer_.calls.back().ordinals = ordinals;
      trace_body(head, carried);
      Bindings next = flow_.ways.contains(Exit::Onward) ? flow_.ways.at(Exit::Onward) : head;
      std::erase_if(next, [&](const auto& entry) { return !initial_.contains(entry.first); });
      Joiner joiner;
      Bindings joined = joiner.join({{&initial_, ""}, {&head, ""}, {&next, ""}});
      if (joiner.holes.size() == carried.size() && same_forms(head, joined)) {
        if (doubt_) std::rethrow_exception(doubt_);
        return emit(joiner);
      }
      head = std::move(joined);
      carried = joiner.holes;
    }
  }

 private:
  void trace_body(const Bindings& head, const ir::Values& carried) {
    body_ = {{ir::Value(Type{DType::I32}, "trip")}, {}, {}};
    body_.args.append_range(carried);
    Tracer::Context context = tracer_.context;
    context.in_loop = true;
    // A path may be refused only because a variable is taken for the number that it starts as.
    context.doubt = &(doubt_ = nullptr);
    context.counters.emplace_back(body_.args[0]);
    const Scoped<Tracer::Context> inside(tracer_.context, context);
    const ir::Builder::Inside open(tracer_.builder, body_, ir::RegionKind::Trips);
    tracer_.spend();
    tracer_.bindings = head;
    flow_ = Block::trace([&] { trip_(Value(body_.args[0])); });
  }

  /// Besides the variables, the loop carries what its last trip leaves for the code after it.
  Flow emit(const Joiner& variables) {
    Joiner exports;
    Flow after;
    for (const auto& [exit, bindings] : flow_.ways) {
      if (exit != Exit::Onward)
        after.ways[exit] = exports.join(std::vector<Arrival>{{&bindings, ""}});
    }
    if (after.ways.size() == 1) after.exit = flow_of(after.ways.begin()->first, {}).exit;
    if (after.ways.size() > 1) after.exit = exports.join(List{flow_.exit}).value();
    explain_unset(after);

    ir::Op op{ir::Opcode::Loop, variables.fillers(0), variables.holes};
    op.operands.insert(op.operands.begin(), tracer_.builder.index(INT32_MAX));
    {
      const ir::Builder::Inside open(tracer_.builder, body_, ir::RegionKind::Trips);
      const Value go_on = flow_.ways.contains(Exit::Onward) ? flow_.exit == 0 : false;
      body_.yields = {go_on.ssa()};
      for (const ir::Values& values :
           {variables.fillers(2, go_on.known() ? 0 : flow_.exit), exports.fillers(0)}) {
        body_.yields.append_range(values);
      }
    }
    for (const ir::Value& result : exports.holes) {
      op.operands.push_back(stand_in(result.type()));
      body_.args.emplace_back(result.type());
      op.results.push_back(result);
    }
    op.regions.push_back(std::move(body_));
    tracer_.builder.emit(std::move(op));
    // A loop with no way out ends only in failure, so what follows it never runs.
    return after.ways.empty() ? flow_of(Exit::Break, initial_) : after;
  }

  /// A variable that only the body sets has no value after zero trips.
  void explain_unset(Flow& after) const {
    if (!flow_.ways.contains(Exit::Onward) || !after.ways.contains(Exit::Done)) return;
    for (const auto& [number, binding] : flow_.ways.at(Exit::Onward)) {
      if (!tracer_.variable_names.contains(number) || after.ways.at(Exit::Done).contains(number))
        continue;
      const std::string fault = std::format(
          "'{}' is set only inside a loop, which may take no trip\n  {}: set here\n"
          "  help: set it before the loop",
          tracer_.variable_names.at(number), binding->loc);
      after.ways.at(Exit::Done)[number] = std::make_shared<const Binding>(Binding{{}, {}, fault});
    }
  }

  Tracer& tracer_;
  const TripFn& trip_;
  const Bindings initial_;
  ir::Region body_;
  Flow flow_;  ///< at the end of a trip
  std::exception_ptr doubt_;
};

/// Runs the `else` of a loop for the samples whose condition became false.
Flow run_otherwise(Flow flow, const Arm& otherwise) {
  if (!flow.ways.contains(Exit::Done)) return flow;
  const Bindings done = std::move(flow.ways.extract(Exit::Done).mapped());
  const Value selector = cast(flow.exit != static_cast<int>(Exit::Done), DType::I32);
  std::vector<Path> paths;
  paths.push_back(trace_path(done, otherwise.where.loc, [&] { otherwise.body(); }));
  paths.push_back({{}, std::move(flow), here().loc});
  return join_paths(selector, std::move(paths));
}

/// If the first trip is `certain`, the condition comes after each trip, so that what the body sets
/// can be read after the loop.
void loop(const std::function<Value(const Value& trip)>& condition, bool certain,
          const TripFn& body, const std::optional<Arm>& otherwise,
          std::optional<int32_t> max_trips) {
  if (Tracer::current().builder.in_elements())
    refuse("the elements of a tensor cannot loop\n  help: use fold");
  const auto test = [&](const Value& index) {
    if_(condition(index), {[] {}, here()}, {[] { leave(Exit::Done); }, here()}, here());
  };
  const TripFn trip = [&](const Value& index) {
    if (!certain) test(index);
    if (max_trips)
      check_here(index < *max_trips,
                 std::format("the loop has not ended after {} trips", *max_trips));
    probe_trip(index);
    Block::resume(redirect(Block::trace([&] { body(index); }), {Exit::Continue}));
    if (certain) test(index + 1);
  };
  const Flow flow = LoopTracer(trip).trace();
  Block::resume(otherwise ? run_otherwise(redirect(flow, {Exit::Break}), *otherwise)
                          : redirect(flow, {Exit::Break, Exit::Done}));
}

}  // namespace

void while_(const std::function<Value()>& condition, const std::function<void()>& body,
            const LoopOptions& options, const Where& where) {
  const At at(where);
  loop([&](const Value&) { return condition(); }, false, [&](const Value&) { body(); },
       options.otherwise, options.max_trips.value_or(kDefaultMaxTrips));
}

void for_(const Range& range, const std::function<void(const Value&)>& body,
          const LoopOptions& options, const Where& where) {
  const At at(where);
  const auto integer = [](const Value& bound) {
    if (bound.rank() != 0 || is_float(bound.dtype()))
      refuse("a range takes integers, not " + describe(bound.type()));
    return weak_integer(bound);
  };
  const Value start = integer(range.start), stop = integer(range.stop), step = integer(range.step);
  require(step != 0, "the step of a range must not be 0");
  const Value any = ((step > 0) & (start < stop)) | ((step < 0) & (stop < start));
  // A count that wraps is too large for any limit.
  const Value wrapped = -floor_div(start - stop, step);
  const Value count = ab::where(any, ab::where(wrapped > 0, wrapped, INT64_MAX), 0);
  const std::optional<int64_t> fixed = count.known_integer();
  const bool bounded = fixed && *fixed < INT32_MAX;
  loop([&](const Value& trip) { return trip < (bounded ? cast(count, DType::I32) : count); },
       fixed > 0, [&](const Value& trip) { body(start + weak_integer(trip) * step); },
       options.otherwise,
       bounded ? options.max_trips : options.max_trips.value_or(kDefaultMaxTrips));
}

void break_(const Where& where) { leave_loop(Exit::Break, "break", where); }

void continue_(const Where& where) { leave_loop(Exit::Continue, "continue", where); }

}  // namespace ab
