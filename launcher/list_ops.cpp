#include <format>
#include <print>
#include <ranges>

#include "frontend/suggest.h"
#include "ir/evaluate.h"
#include "ir/formatting.h"
#include "launcher/commands.h"
#include "ops/ops.h"

namespace ab::launcher {
namespace {

/// As it would be written in a spec, or in Python.
std::string literal(const Object& object) {
  if (const Value* number = object.get<Value>()) {
    const ir::Scalar bits = number->known().value_or(0);
    if (number->dtype() == DType::Bool) return bits != 0 ? "True" : "False";
    if (!is_float(number->dtype())) return std::to_string(bits);
    const std::string digits =
        format_float(ir::to_double(DType::F64, *cast(*number, DType::F64).known()));
    return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
  }
  if (const std::string* text = object.get<std::string>()) return '"' + *text + '"';
  if (!object.get<List>()) return object.is_none() ? "None" : "...";

  return std::format("[{}]", join_formatted(object.list() | std::views::transform(literal), ", "));
}

}  // namespace

void list_ops(const std::string& text) {
  std::vector<std::string> names = builtin_ops().names();
  std::erase_if(names, [](const std::string& name) { return name.starts_with('_'); });
  const std::string help = suggest(text, names);
  std::erase_if(names, [&](const std::string& name) { return !name.contains(text); });
  if (names.empty()) throw Error(std::format("no op has '{}' in its name{}", text, help));
  for (const std::string& name : names) {
    const Callable op = builtin_ops().find(name);
    std::vector<std::string> parameters;
    for (const Parameter& p : op->parameters)
      parameters.push_back(
          p.fallback && !p.name.starts_with('*') ? p.name + '=' + literal(*p.fallback) : p.name);
    std::println("{}({})\n    {}", name, join_formatted(parameters, ", "), op->summary);
  }
}

}  // namespace ab::launcher
