#include "ops/combinators.h"

#include <format>

#include "frontend/function.h"
#include "frontend/loop.h"
#include "frontend/probe.h"
#include "frontend/tensor.h"
#include "ops/math.h"
#include "ops/random.h"

namespace ab {
namespace {

void require_some(const std::vector<Transform>& functions, const std::string& op) {
  if (functions.empty()) refuse(op + " needs at least one function");
}

Object apply_at(const Value& index, const std::vector<Transform>& functions, const Object& x) {
  probe_turn({"function ", index});
  std::vector<Arm> arms;
  arms.reserve(functions.size());
  for (const Transform& function : functions)
    arms.emplace_back([&] { return function(x); }, here());
  const Arm last = arms.back();
  arms.pop_back();
  return switch_(index, arms, last, here());
}

Value weighted_index(const Values& weights) {
  const DefaultFloatScope scope(DType::F32);
  Values up_to;
  Value total = 0.0;
  for (const Value& weight : weights) {
    require(weight >= 0, "'weights' of one_of must not be negative");
    up_to.push_back(total = total + weight);
  }
  require((total > 0) & isfinite(total), "'weights' of one_of must have a positive, finite sum");
  const Value point = uniform();
  Value index = cast(0, DType::I32);
  for (const Value& end : up_to) index = index + (point >= end / total);
  return index;
}

/// One function, or a list of them.
std::vector<Transform> transforms(const Argument& argument) {
  std::vector<Transform> all;
  const Object& given = argument.object;
  for (const Object& function : given.get<List>() ? given.list() : List{given}) {
    if (!function.get<Callable>())
      function.mismatch(argument.what, "a function or a list of functions");
    all.emplace_back([function](const Object& x) { return call(function, {x}, {}, here()); });
  }
  return all;
}

}  // namespace

Object one_of(const Object& x, const std::vector<Transform>& functions, const Values& weights,
              std::string_view key) {
  const Call call("one_of", key);
  require_some(functions, "one_of");
  if (!weights.empty() && weights.size() != functions.size()) {
    refuse(
        std::format("one_of has {} functions, but {} weights", functions.size(), weights.size()));
  }
  return apply_at(weights.empty() ? randint(0, functions.size()) : weighted_index(weights),
                  functions, x);
}

Object random_apply(const Object& x, const std::vector<Transform>& functions, const Value& p,
                    std::string_view key) {
  const Call call("random_apply", key);
  require_some(functions, "random_apply");
  const auto all = [&] {
    Object now = x;
    for (const Transform& function : functions) now = function(now);
    return now;
  };
  return if_(coin(p), {all, here()}, {[&] { return x; }, here()}, here());
}

Object random_order(const Object& x, const std::vector<Transform>& functions,
                    std::string_view key) {
  const Call call("random_order", key);
  require_some(functions, "random_order");
  const Value order = random_permutation(static_cast<int>(functions.size()));
  Variable now("x", x, here());
  const auto trip = [&](const Value& i) {
    now.set(apply_at(unchecked::load(order, {i}), functions, now.get()), here());
  };
  for_(Value(functions.size()), trip, {}, here());
  return now.get();
}

void register_combinators(Registry& registry) {
  const Parameter key{"key", Object()};
  registry.add({"one_of",
                {{"x"}, {"functions"}, {"weights", Object()}, key},
                "Gives x to one of the functions, drawn in proportion to the weights.",
                [](const Arguments& a) {
                  return one_of(a[0].object, transforms(a[1]), a[2].scalars(), a[3].text());
                }});
  registry.add(
      {"random_apply",
       {{"x"}, {"functions"}, {"p", 0.5}, key},
       "With probability p, passes x through a function, or through a list of them in turn.",
       [](const Arguments& a) {
         return random_apply(a[0].object, transforms(a[1]), a[2].scalar(), a[3].text());
       }});
  registry.add({"random_order",
                {{"x"}, {"functions"}, key},
                "Passes x through each of the functions once, in a random order.",
                [](const Arguments& a) {
                  return random_order(a[0].object, transforms(a[1]), a[2].text());
                }});
}

}  // namespace ab
