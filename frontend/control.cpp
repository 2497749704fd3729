#include "frontend/control.h"

#include <algorithm>
#include <format>

#include "frontend/flow.h"

namespace ab {
namespace {

void require_scalar(const Value& value, std::string_view what) {
  if (value.rank() == 0) return;
  refuse(
      std::format("{} must be a scalar, not {}\n  help: reduce it, with mean or amax for instance",
                  what, describe(value.type())));
}

Value truth(const Value& condition) {
  require_scalar(condition, "a condition");
  return cast(condition, DType::Bool);
}

void require_index(const Value& index) {
  require_scalar(index, "the index of a switch");
  if (is_float(index.dtype()))
    refuse("the index of a switch must be an integer, not " + describe(index.type()));
}

/// `selector` is an int32; out of range, it takes the last arm.
Object branch(const Value& selector, const std::vector<Arm>& arms, const char* kind = ir::kCases) {
  Tracer& tracer = Tracer::current();
  if (tracer.builder.in_elements())
    refuse("the elements of a tensor cannot branch\n  help: use where");
  if (const std::optional<int64_t> known = selector.known_integer()) {
    const Arm& taken = arms[std::min<size_t>(*known, arms.size() - 1)];
    const At at(taken.where);
    return taken.body();
  }
  Variable result("");
  const Bindings before = tracer.bindings;
  std::vector<Path> paths;
  paths.reserve(arms.size());
  for (const Arm& arm : arms)
    paths.push_back(trace_path(before, arm.where.loc, [&] { result.set(arm.body(), arm.where); }));
  Block::resume(join_paths(selector, std::move(paths), kind));
  return result.get();
}

/// Stages and folds have no block, since they cannot be left early.
void require_block(std::string_view word) {
  if (!Tracer::current().context.block)
    refuse(std::format("'{}' cannot be used inside generate or fold", word));
}

}  // namespace

Variable::Variable(std::string name)
    : tracer_(Tracer::current()), number_(tracer_.variable_count++) {
  tracer_.variable_names[number_] = std::move(name);
}

Variable::Variable(std::string name, Object initial, const Where& where)
    : Variable(std::move(name)) {
  set(std::move(initial), where);
}

Variable::~Variable() {
  tracer_.variable_names.erase(number_);
  tracer_.bindings.erase(number_);
}

void Variable::set(Object object, const Where& where) {
  if (&tracer_ != &Tracer::current() || number_ < tracer_.context.first_settable) {
    refuse("an outer variable cannot be set inside a function, generate or fold");
  }
  if (const Value* value = object.get<Value>())
    value->suggest_name(tracer_.variable_names.at(number_));
  tracer_.bindings[number_] =
      std::make_shared<const Binding>(Binding{std::move(object), where.loc});
}

const Object* Variable::peek() const {
  const auto entry = tracer_.bindings.find(number_);
  return entry != tracer_.bindings.end() && entry->second->fault.empty() ? &entry->second->object
                                                                         : nullptr;
}

Object Variable::get() const {
  const auto entry = tracer_.bindings.find(number_);
  if (entry == tracer_.bindings.end()) {
    refuse(std::format("'{}' is read before it is set", tracer_.variable_names.at(number_)));
  }
  if (!entry->second->fault.empty()) refuse(entry->second->fault);
  return entry->second->object;
}

Object if_(const Value& condition, const Arm& then, const Arm& otherwise, const Where& where) {
  const At at(where);
  return branch(cast(!truth(condition), DType::I32), {then, otherwise}, ir::kIf);
}

void if_(const Value& condition, const Arm& then, const Where& where) {
  if_(condition, {[&] { then.body(); }, then.where}, {[] {}, where}, where);
}

Object switch_(const Value& index, const std::vector<Arm>& arms, const Where& where) {
  const At at(where);
  require_index(index);
  if (arms.empty()) refuse("a switch needs at least one case");
  check_here((index >= 0) & (index < arms.size()),
             std::format("the index of a switch is outside 0..{}, and there is no default",
                         arms.size() - 1));
  return branch(cast(index, DType::I32), arms);
}

Object switch_(const Value& index, std::vector<Arm> arms, const Arm& fallback, const Where& where) {
  const At at(where);
  require_index(index);
  arms.push_back(fallback);
  return branch(cast(clip(cast(index, DType::I64), -1, arms.size()), DType::I32), arms);
}

Value and_(const Value& first, const Arm& second) {
  const Arm rest{[&] { return truth(second.body().value("a condition")); }, second.where};
  return if_(first, rest, {[] { return false; }, second.where}, second.where).value();
}

Value or_(const Value& first, const Arm& second) {
  return !and_(!truth(first),
               {[&] { return !truth(second.body().value("a condition")); }, second.where});
}

Object returning(const std::function<Object()>& body) {
  Tracer& tracer = Tracer::current();
  Variable result("");
  Flow flow;
  {
    const Scoped<Variable*> target(tracer.context.returned, &result);
    const Scoped<bool> no_loop(tracer.context.in_loop, false);
    flow = Block::trace([&] { result.set(body(), here()); });
  }
  Block::resume(redirect(flow, {Exit::Return}));
  return result.get();
}

void return_(const Object& result, const Where& where) {
  const At at(where);
  Tracer& tracer = Tracer::current();
  if (!tracer.context.returned) refuse("'return' is outside a function");
  tracer.context.returned->set(result, where);
  throw Exited{flow_of(Exit::Return, tracer.bindings)};
}

void drop(const Where& where) {
  const At at(where);
  require_block("drop");
  Tracer::current().builder.emit({ir::Opcode::Check, {Value(false).ssa()}, {}, ir::kDrop});
  abandon_path();
}

void fail(const std::string& message, const Where& where) {
  check(false, message, where);
  abandon_path();
}

void abandon_path() {
  require_block("what fails every sample");
  throw Exited{};
}

void check(const Value& condition, const std::string& message, const Where& where) {
  const At at(where);
  check_here(condition, message);
}

void check_here(const Value& condition, const std::string& message) {
  ir::Builder& builder = Tracer::current().builder;
  const Value holds = truth(condition);
  if (holds.known_integer() == 1) return;
  if (builder.varies(holds.ssa())) {
    refuse("a check or an index differs from element to element\n  help: use at_clamped to gather");
  }
  builder.emit({ir::Opcode::Check,
                {holds.ssa()},
                {},
                0,
                message,
                {},
                Tracer::current().with_local_calls(builder.loc)});
}

void require(const Value& condition, const std::string& message) {
  if (condition.known_integer() == 0) refuse(message);
  check_here(condition, message);
}

Values fold(const Value& trips, const Values& initial,
            const std::function<Trip(const Value&, const Values&)>& trip) {
  Tracer& tracer = Tracer::current();
  for (const Value& value : initial) require_scalar(value, "what a fold carries");
  require_scalar(trips, "a trip count");
  const auto body = [&](const ir::Values& args) {
    const Repeated repeated({args[0]});
    const Trip next = trip(Value(args[0]), traced({args.begin() + 1, args.end()}));
    const auto same_type = [](const Value& a, const Value& b) { return a.type() == b.type(); };
    if (!std::ranges::equal(next.carried, initial, same_type)) {
      refuse("a trip must give as many values as it takes, with the same dtypes");
    }
    ir::Values yields = ssa(next.carried);
    yields.insert(yields.begin(), truth(next.go_on).ssa());
    return yields;
  };
  return traced(tracer.builder.loop(convert(trips, DType::I32).ssa(), ssa(initial), body));
}

}  // namespace ab
