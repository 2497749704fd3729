#include "frontend/tracer.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <format>
#include <set>

#include "frontend/flow.h"
#include "ir/verify.h"

namespace ab {
namespace {

thread_local Tracer* active = nullptr;

/// An odd multiplier with well-spread bits, which keeps small tuples from colliding.
constexpr auto kSpread = static_cast<int64_t>(0x9E3779B97F4A7C15);

void check_field(const ir::Field& field) {
  double elements = 1;
  for (const int32_t extent : field.type.shape) {
    if (extent < kDynamic) refuse(std::format("field '{}' has a negative extent", field.name));
    if (extent != kDynamic) elements *= extent;
  }
  if (field.type.rank() > kMaxRank || elements > kMaxElements) {
    refuse(std::format("field '{}' has more than {} axes or 2^30 elements", field.name, kMaxRank));
  }
}

}  // namespace

Tracer& Tracer::current() {
  if (!active)
    throw CompileError("", "per-sample values can be used only while a pipeline is traced");
  return *active;
}

Tracer::Tracer(Session& shared, Tracer* called_by, std::string function_name,
               std::string function_identity)
    : session(shared),
      caller(called_by),
      name(std::move(function_name)),
      identity(std::move(function_identity)),
      outer_(std::exchange(active, this)) {}

Tracer::~Tracer() { active = outer_; }

void Tracer::spend(int64_t more) {
  session.steps += more + builder.work() - std::exchange(counted_, builder.work());
  if (session.steps > kMaxTraceSteps) {
    refuse(std::format("the pipeline is too large: tracing it takes more than {} steps",
                       kMaxTraceSteps));
  }
  int depth = 0;
  for (const Tracer* tracer = this; tracer; tracer = tracer->caller)
    depth += static_cast<int>(tracer->builder.depth()) - 1;
  check_size({.depth = depth});
}

void check_size(const ir::Summary& summary) {
  if (summary.ops > kMaxProgramOps) {
    refuse(std::format("the pipeline is too large: with every call inlined it has more than {} ops",
                       kMaxProgramOps));
  }
  if (summary.depth > ir::kMaxNesting) {
    refuse(std::format("branches, loops and early exits nest more than {} deep", ir::kMaxNesting));
  }
}

std::string Tracer::with_local_calls(std::string text) const {
  for (const Loc& place : local_calls) text = ir::called_from(text, place);
  return text;
}

void refuse(const std::string& cause) {
  const Tracer& tracer = Tracer::current();
  std::string text = tracer.with_local_calls(cause);
  for (const Tracer* caller = tracer.caller; caller; caller = caller->caller)
    text = caller->with_local_calls(ir::called_from(text, caller->builder.loc));
  throw CompileError(tracer.builder.loc, text);
}

Where here() { return Tracer::current().builder.loc; }

Repeated::Repeated(const ir::Values& indices)
    : Scoped(Tracer::current().context, [&] {
        Tracer::Context inner{.first_settable = Tracer::current().variable_count,
                              .counters = Tracer::current().context.counters};
        for (const ir::Value& index : indices) inner.counters.emplace_back(index);
        return inner;
      }()) {}

Call::Call(std::string_view name, std::string_view key) : tracer_(Tracer::current()) {
  Tracer::CallFrame& caller = tracer_.calls.back();
  const std::string label = key.empty()
                                ? std::format("{}#{}", name, caller.ordinals[std::string(name)]++)
                                : std::format("{}={}", name, key);
  // In the IR, because a function is traced once and gets its caller's site as an argument.
  const Value product =
      (caller.site ^ static_cast<int64_t>(XXH64(label.data(), label.size(), 0))) * kSpread;
  const Value site = product ^ ((product >> 32) & UINT32_MAX);
  tracer_.calls.push_back({site});
}

Call::~Call() { tracer_.calls.pop_back(); }

Values draw_position() {
  const Tracer& tracer = Tracer::current();
  Value counter = cast(0, DType::I64);
  for (const Value& index : tracer.context.counters) counter = counter * kSpread + index;
  return {tracer.calls.back().site, counter};
}

Value random_bits() {
  return Value(
      Tracer::current().builder.emit(ir::Opcode::Random, ssa(draw_position()), {DType::I64}));
}

Value parameter(const std::string& name, const Value& fallback) {
  Tracer& tracer = Tracer::current();
  if (tracer.caller) refuse("a function cannot declare a parameter\n  help: pass it in");
  if (!fallback.known() || (!fallback.is_weak() && fallback.dtype() != DType::Bool)) {
    refuse(std::format("the default of parameter '{}' must be a plain number", name));
  }
  std::vector<ir::Parameter>& all = tracer.session.parameters;
  const size_t index = std::ranges::find(all, name, &ir::Parameter::name) - all.begin();
  if (index == all.size()) all.push_back({name, fallback.dtype(), *fallback.known()});
  if (all[index].dtype != fallback.dtype() || all[index].fallback != fallback.known()) {
    refuse(std::format("parameter '{}' has two different defaults", name));
  }
  return Value(tracer.builder.emit(ir::Opcode::Parameter, {}, fallback.type(), index),
               fallback.is_weak());
}

ir::Program trace(const std::vector<ir::Field>& fields,
                  const std::function<NamedValues(const Values&)>& body, const Where& where) {
  Session session;
  Tracer tracer(session, nullptr);
  const At at(where);
  ir::Program program{fields, {}, {}};
  for (const ir::Field& field : fields) {
    check_field(field);
    program.body.args.emplace_back(field.type, field.name);
  }

  tracer.builder.open(program.body, ir::RegionKind::Once);
  NamedValues outputs;
  if (Block::trace([&] { outputs = body(traced(program.body.args)); }).ways.empty()) {
    refuse("no sample can reach the outputs: every path drops it or fails");
  }
  std::set<std::string> names;
  const DefaultFloatScope plain_outputs(DType::F32);
  for (const auto& [name, value] : outputs) {
    value.suggest_name(name);
    if (!names.insert(name).second) refuse(std::format("there are two outputs named '{}'", name));
    program.body.yields.push_back(value.ssa());
    program.outputs.push_back({name, value.type()});
  }
  program.parameters = session.parameters;
  check_size(ir::summarize(program.body));
  ir::verify(program);
  return program;
}

}  // namespace ab
