#include "frontend/function.h"

#include <format>

#include "frontend/flow.h"

namespace ab {
namespace {

using FunctionBody = std::function<Object(const Arguments&)>;

/// A function may run inside itself only with other functions as its arguments, as when one
/// combinator wraps another. Anything else would never stop being inlined.
void refuse_cycle(const std::string& name, const std::string& identity) {
  std::string path = name;
  int depth = 0;
  for (const Tracer* tracer = &Tracer::current(); tracer->caller; tracer = tracer->caller) {
    path.insert(0, tracer->name + " -> ");
    if (tracer->identity == identity)
      refuse("functions call each other in a cycle: " + path + "\n  help: use a loop");
    if (++depth == kMaxCallDepth)
      refuse(std::format("calls nest more than {} deep", kMaxCallDepth));
  }
}

std::string functions_in(const Object& object) {
  const Compound* compound = object.get<Compound>();
  if (!compound) return object.get<Callable>() ? object.signature() : "";
  std::string all;
  for (const Object& item : compound->items) all += functions_in(item);
  return all;
}

Specialization specialize(const std::string& name, const std::string& identity,
                          const FunctionBody& body, Arguments arguments) {
  Tracer& caller = Tracer::current();
  Tracer tracer(caller.session, &caller, name, identity);
  tracer.builder.loc = caller.builder.loc;
  ir::Region region{
      {ir::Value(Type{DType::I64}, "site"), ir::Value(Type{DType::I64}, "counter")}, {}, {}};
  tracer.calls.back().site = Value(region.args[0]);
  tracer.context.counters = {Value(region.args[1])};
  for (Argument& argument : arguments) {
    argument.object = argument.object.map_traced([&](const Value& value) {
      return Value(region.args.emplace_back(value.type()), value.is_weak());
    });
  }
  tracer.builder.open(region, ir::RegionKind::Once);
  Specialization made{};
  made.returns =
      !Block::trace([&] { made.result = returning([&] { return body(arguments); }); }).ways.empty();
  made.result.map_traced([&](const Value& value) {
    region.yields.push_back(value.ssa());
    return value;
  });
  tracer.spend();
  const int earlier = tracer.session.function_names[name]++;
  made.function = std::make_shared<const ir::Function>(
      earlier == 0 ? name : std::format("{}#{}", name, earlier + 1), std::move(region));
  return made;
}

Object trace_call(const std::string& name, const Callable& self, const FunctionBody& body,
                  const Arguments& arguments) {
  Tracer& tracer = Tracer::current();
  if (tracer.builder.in_elements())
    refuse("a function cannot be called for each element of a tensor");
  const Call call(name);
  ir::Op op{ir::Opcode::Call, ssa(draw_position())};
  List pinned{self};
  std::string identity = pinned[0].signature(),
              signature = identity + std::string(info(get_default_float()).name);
  for (const Argument& argument : arguments) {
    identity += functions_in(argument.object);
    signature += argument.object.signature();
    pinned.push_back(argument.object.map_traced([&](const Value& value) {
      op.operands.push_back(value.ssa());
      return value;
    }));
  }
  tracer.spend(std::ssize(signature) / 8);
  refuse_cycle(name, identity);
  auto& known = tracer.session.specializations;
  if (!known.contains(signature)) {
    Specialization made = specialize(name, identity, body, arguments);
    check_size(made.function->summary);
    made.pinned = std::move(pinned);
    known.emplace(signature, std::move(made));
  }
  const Specialization& callee = known.at(signature);
  Object result = callee.result.map_traced([&](const Value& value) {
    return Value(op.results.emplace_back(value.type()), value.is_weak());
  });
  op.callee = callee.function;
  tracer.builder.emit(std::move(op));
  if (!callee.returns) abandon_path();
  return result;
}

}  // namespace

Function::Function(std::string name, std::vector<Parameter> parameters, FunctionBody body) {
  const auto definition = std::make_shared<OpDefinition>(
      OpDefinition{name, std::move(parameters), "", {}, false, true});
  definition->trace = [name = std::move(name), self = std::weak_ptr(definition),
                       body = std::move(body)](const Arguments& arguments) {
    return trace_call(name, self.lock(), body, arguments);
  };
  definition_ = definition;
}

Object Function::operator()(const List& positional, const Keywords& keywords,
                            const Where& where) const {
  return call(*this, positional, keywords, where);
}

Object local_function(const std::string& name, std::vector<Parameter> parameters,
                      FunctionBody body) {
  const auto trace = [name, body = std::move(body)](const Arguments& arguments) {
    Tracer& tracer = Tracer::current();
    std::vector<Loc> places = tracer.local_calls;
    if (places.size() == kMaxCallDepth)
      refuse(std::format("calls nest more than {} deep", kMaxCallDepth));
    places.insert(places.begin(), tracer.builder.loc);
    const Scoped<std::vector<Loc>> deeper(tracer.local_calls, places);
    const Call call(name);
    return returning([&] { return body(arguments); });
  };
  return std::make_shared<const OpDefinition>(
      OpDefinition{name, std::move(parameters), "", trace, false, true});
}

Object call(const Object& function, const List& positional, const Keywords& keywords,
            const Where& where) {
  const At at(where);
  if (!function.get<Callable>()) function.mismatch("what is called", "a function");
  return call(**function.get<Callable>(), positional, keywords);
}

}  // namespace ab
