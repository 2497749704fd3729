#include "frontend/registry.h"

#include <strings.h>

#include <algorithm>
#include <format>
#include <ranges>

#include "frontend/compound.h"
#include "frontend/probe.h"
#include "frontend/suggest.h"
#include "frontend/tracer.h"
#include "ir/formatting.h"

namespace ab {

namespace {

/// `x` as an op that computes in float32 takes it.
Value narrow_parameter(const Value& x) {
  if (get_default_float() == DType::F64 || x.is_weak()) return x;
  if (x.dtype() == DType::F64) return cast(x, DType::F32);
  return x.dtype() == DType::U32 || x.dtype() == DType::U64 ? cast(x, DType::I64) : x;
}

}  // namespace

Value Argument::scalar() const { return narrow_parameter(object.scalar(what)); }

Values Argument::scalars() const {
  if (object.is_none()) return {};
  return {std::from_range, std::views::transform(object.scalars(what), narrow_parameter)};
}

size_t Argument::choice(const std::vector<std::string>& choices) const {
  const std::string& given = object.text(what);
  for (const auto& [index, choice] : std::views::enumerate(choices)) {
    if (strcasecmp(given.c_str(), choice.c_str()) == 0) return index;
  }
  refuse(std::format("{} must be '{}', not '{}'", what, join_formatted(choices, "' or '"), given));
}

DType Argument::dtype() const {
  const std::optional<DType> found = find_dtype(object.text(what));
  if (!found) refuse("there is no dtype '" + text() + "'");
  return *found;
}

int Argument::known_integer(int least, int most) const {
  const std::optional<int64_t> number = scalar().known_integer();
  if (!number || *number < least || *number > most)
    refuse(std::format("{} must be a fixed whole number from {} to {}", what, least, most));
  return static_cast<int>(*number);
}

Object call(const OpDefinition& op, const List& positional, const Keywords& keywords) {
  std::vector<std::string> names;
  names.reserve(op.parameters.size());
  for (const Parameter& parameter : op.parameters) names.push_back(parameter.name);
  const bool gathers = !names.empty() && names.back().starts_with("**");
  const size_t named = names.size() - gathers;
  if (positional.size() > named) {
    refuse(std::format("{}({}) takes at most {} arguments, not {}", op.name,
                       join_formatted(names, ", "), named, positional.size()));
  }
  std::vector<std::optional<Object>> given(positional.begin(), positional.end());
  given.resize(names.size());
  Keywords others;
  for (const auto& [name, object] : keywords) {
    const size_t index = std::ranges::find(names, name) - names.begin();
    if (gathers && index >= named) {
      others.emplace_back(name, object);
      continue;
    }
    if (index == names.size()) {
      refuse(std::format("{}({}) has no parameter '{}'{}", op.name, join_formatted(names, ", "),
                         name, suggest(name, names)));
    }
    if (given[index]) refuse(std::format("{} is given '{}' twice", op.name, name));
    given[index] = object;
  }
  if (gathers) given.back() = record(others);
  List objects;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::optional<Object>& object = given[i] ? given[i] : op.parameters[i].fallback;
    if (!object) refuse(std::format("{} needs '{}'", op.name, names[i]));
    objects.push_back(*object);
  }
  const auto run = [&](const List& bound) {
    Arguments arguments;
    for (const auto& [name, object] : std::views::zip(names, bound))
      arguments.emplace_back(object, std::format("'{}' of {}", name, op.name));
    const DefaultFloatScope scope(op.keeps_default_float ? get_default_float() : DType::F32);
    Object result = op.trace(arguments);
    probe(Probe::Kind::Step, op.name, result);
    return result;
  };
  Tracer::current().spend(std::ssize(names));
  return op.takes_parts ? run(objects) : on_parts(objects, run);
}

void Registry::add(OpDefinition op) {
  const Callable added = std::make_shared<const OpDefinition>(std::move(op));
  ops_[added->name] = added;
}

Callable Registry::find(const std::string& name) const {
  return ops_.contains(name) ? ops_.at(name) : nullptr;
}

std::vector<std::string> Registry::names() const { return keys(ops_); }

}  // namespace ab
