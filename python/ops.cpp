#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <format>

#include "frontend/spec.h"
#include "ir/evaluate.h"
#include "ops/ops.h"
#include "python/pipeline.h"

namespace ab::python {
namespace {

/// Numbers, strings and None as they are; a compound as (kind, labels, items), with no kind for
/// Absent. `leaf` gives what stands for each other value.
nb::object to_tree(const Object& object, const std::function<nb::object(const Value&)>& leaf) {
  if (const Value* value = object.get<Value>()) {
    const std::optional<ir::Scalar> known = value->known();
    if (!known || (!value->is_weak() && value->dtype() != DType::Bool)) return leaf(*value);
    if (value->dtype() == DType::Bool) return nb::bool_(*known != 0);
    if (is_float(value->dtype())) return nb::float_(ir::to_double(value->dtype(), *known));
    return nb::int_(*known);
  }
  if (const std::string* text = object.get<std::string>()) return nb::cast(*text);
  if (object.get<Absent>()) return nb::make_tuple(nb::none(), nb::list(), nb::list());
  const Compound* compound = object.get<Compound>();
  if (!compound) return nb::none();
  nb::list items;
  for (const Object& item : compound->items) items.append(to_tree(item, leaf));
  return nb::make_tuple(static_cast<int>(compound->kind), compound->labels, items);
}

/// (name, summary, parameters), where a parameter is (name,) or (name, default).
nb::list describe_ops() {
  const DefaultFloatScope exact_defaults(DType::F64);
  nb::list ops;
  for (const std::string& name : builtin_ops().names()) {
    const Callable op = builtin_ops().find(name);
    nb::list parameters;
    for (const Parameter& parameter : op->parameters) {
      parameters.append(
          parameter.fallback
              ? nb::make_tuple(parameter.name, to_tree(*parameter.fallback,
                                                       [](const Value&) { return nb::none(); }))
              : nb::make_tuple(parameter.name));
    }
    ops.append(nb::make_tuple(name, op->summary, parameters));
  }
  return ops;
}

/// Traces a spec that passes one object to `_capture`. Each value in it becomes an output, and
/// stands in the tree as the list [name of the output, whether it is weak].
nb::tuple trace_object(const std::string& text, const std::string& file,
                       const std::vector<ir::Field>& fields) {
  nb::object tree;
  std::vector<std::pair<ir::Field, ir::Value>> leaves;
  Registry registry = builtin_ops();
  registry.add({"_capture",
                {{"x"}},
                "",
                [&](const Arguments& a) {
                  tree = to_tree(a[0].object, [&](const Value& value) {
                    leaves.push_back(
                        {{std::format("leaf{}", leaves.size()), value.type()}, value.ssa()});
                    nb::list stand_in;
                    stand_in.append(leaves.back().first.name);
                    stand_in.append(value.is_weak());
                    return stand_in;
                  });
                  return 0;
                },
                true,
                true});
  registry.add({"_compound",
                {{"kind"}, {"labels"}, {"items"}},
                "",
                [](const Arguments& a) -> Object {
                  if (a[0].object.is_none()) return Absent();
                  std::vector<std::string> labels;
                  for (const Object& label : a[1].object.list())
                    labels.push_back(label.text("a label"));
                  return {static_cast<Compound::Kind>(a[0].scalar().known_integer().value_or(0)),
                          labels, a[2].object.list()};
                },
                true,
                true});
  Program made{Spec(Json::parse(text, file)).trace(fields, registry), {}};
  for (const auto& [field, value] : leaves) {
    made.program.outputs.push_back(field);
    made.program.body.yields.push_back(value);
  }
  return nb::make_tuple(std::move(made), tree);
}

}  // namespace

void bind_ops(nb::module_& module) {
  module.def("describe_ops", describe_ops);
  module.def("trace_object", trace_object);
  module.attr("LIST") = static_cast<int>(Compound::Kind::List);
}

}  // namespace ab::python
