#include "frontend/steps.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "frontend/compound.h"
#include "frontend/function.h"
#include "frontend/loop.h"
#include "frontend/probe.h"
#include "frontend/scope.h"
#include "frontend/subscript.h"
#include "frontend/suggest.h"
#include "frontend/tensor.h"
#include "ir/formatting.h"

namespace ab {
namespace {

using Target = std::function<void(Scope&, const Object&)>;

/// A name, or an array of targets that takes a list apart.
Target parse_target(const Json& node, const Loc& step) {
  if (!node.is_array()) {
    if (!is_variable(node.string())) node.fail(std::format("{} is not a name", node.dump()));
    return [name = node.string(), step](Scope& scope, const Object& object) {
      const At at(step);
      probe_variable(shown_name(name), object);
      scope.set(name, object, step);
    };
  }
  std::vector<Target> targets;
  for (const Json& item : node.items()) targets.push_back(parse_target(item, step));
  return [targets = std::move(targets), loc = node.loc()](Scope& scope, const Object& object) {
    const At at(loc);
    const bool rows = !object.get<List>() && object.value("what is taken apart").rank() > 0;
    const std::string mismatch =
        std::format("{} names are set to {}", targets.size(), object.describe());
    require(rows ? extent(object.value(), 0) == targets.size()
                 : object.get<List>() && object.list().size() == targets.size(),
            mismatch);
    for (size_t i = 0; i < targets.size(); ++i) targets[i](scope, subscript(object, {i}));
  };
}

/// An expression that must give a number or a tensor.
struct Operand {
  Operand(const Json& node, const char* role)
      : term(parse_term(node)), loc(node.loc()), what(role) {}

  Value operator()(Scope& scope) const {
    const At at(loc);
    return term(scope).value(what);
  }

  /// The same for one that chooses the sample's path. `word` introduces it in a preview.
  Value decide(Scope& scope, const char* word) const {
    Value outcome = (*this)(scope);
    const At at(loc);
    if (!outcome.known()) probe_turn({word, outcome});
    return outcome;
  }

  Term term;
  Loc loc;
  const char* what;
};

/// A list of steps that may be left out.
struct Body {
  Body(const Json& list, StepContext context)
      : steps(parse_steps(list, context)), loc(list.loc()), given(true) {}
  Body(const Json& node, const std::string& key, StepContext context)
      : steps(parse_steps(node.find(key), context)), given(node.find(key)) {
    loc = given ? node.at(key).loc() : node.loc() + " (no " + key + ")";
  }

  Arm arm(Scope& scope) const {
    return {[this, &scope] { steps(scope); }, loc};
  }
  std::optional<Arm> arm_if_given(Scope& scope) const {
    return given ? std::optional(arm(scope)) : std::nullopt;
  }

  Steps steps;
  Loc loc;
  bool given;
};

Steps parse_set(const Json& node, StepContext) {
  return [target = parse_target(node.at("set"), node.loc()),
          term = parse_term(node.at("to"))](Scope& scope) { target(scope, term(scope)); };
}

Steps parse_if(const Json& node, StepContext context) {
  return [condition = Operand(node.at("if"), "a condition"), then = Body(node.at("then"), context),
          otherwise = Body(node, "else", context)](Scope& scope) {
    if_(condition.decide(scope, ""), then.arm(scope), otherwise.arm(scope), condition.loc);
  };
}

Steps parse_switch(const Json& node, StepContext context) {
  std::vector<Body> cases;
  for (const Json& list : node.at("cases").items()) cases.emplace_back(list, context);
  return [index = Operand(node.at("switch"), "the index of a switch"), cases = std::move(cases),
          fallback = Body(node, "default", context)](Scope& scope) {
    std::vector<Arm> arms;
    arms.reserve(cases.size());
    for (const Body& body : cases) arms.push_back(body.arm(scope));
    const Value chosen = index.decide(scope, "case ");
    fallback.given ? switch_(chosen, arms, fallback.arm(scope), index.loc)
                   : switch_(chosen, arms, index.loc);
  };
}

Steps parse_match(const Json& node, StepContext context) {
  std::vector<std::pair<std::string, Body>> bodies;
  for (const auto& [tag, list] : node.at("cases").members())
    bodies.emplace_back(tag, Body(list, context));
  Target payload = node.find("as") ? parse_target(node.at("as"), node.at("as").loc()) : nullptr;
  return [subject = parse_term(node.at("match")), payload = std::move(payload),
          bodies = std::move(bodies), fallback = Body(node, "default", context),
          loc = node.at("match").loc()](Scope& scope) {
    std::vector<Case> cases;
    for (const auto& entry : bodies) {
      const auto body = [&](const Object& held) {
        probe_turn({"case " + entry.first});
        if (payload && !held.is_none()) payload(scope, held);
        entry.second.steps(scope);
      };
      cases.emplace_back(entry.first, body, entry.second.loc);
    }
    match(subject(scope), cases, fallback.arm_if_given(scope), loc);
  };
}

/// What `while` and `for` have in common.
struct LoopParts {
  LoopParts(const Json& node, StepContext context)
      : body(parse_steps(node.at("do"), {.in_loop = true, .in_function = context.in_function})),
        otherwise(node, "else", context),
        loc(node.loc()) {
    if (const std::optional<Json> limit = node.find("max_trips"))
      max_trips = limit->integer(1, INT32_MAX - 1);
  }

  LoopOptions options(Scope& scope) const { return {otherwise.arm_if_given(scope), max_trips}; }

  Steps body;
  Body otherwise;
  Loc loc;
  std::optional<int32_t> max_trips;
};

Steps parse_while(const Json& node, StepContext context) {
  return [condition = Operand(node.at("while"), "a condition"),
          test = parse_steps(node.find("test"), {.in_function = context.in_function}),
          parts = LoopParts(node, context)](Scope& scope) {
    while_([&] { return test(scope), condition(scope); }, [&] { parts.body(scope); },
           parts.options(scope), parts.loc);
  };
}

/// Runs `body` on an item of a list or a row of a tensor. Items that cannot be joined, such as
/// functions, each get a copy of the body.
void with_item(const Object& items, const Value& index,
               const std::function<void(const Object&)>& body) {
  if (!items.get<List>()) return body(at(items.value(), {index}));
  const bool joinable = std::ranges::all_of(items.list(), [&](const Object& item) {
    const Value *own = item.get<Value>(), *first = items.list()[0].get<Value>();
    return own && first && own->type() == first->type();
  });
  if (items.list().empty()) return;
  if (joinable) return body(subscript(items, {index}));
  std::vector<Arm> arms;
  for (const Object& item : items.list()) arms.emplace_back([&] { body(item); }, here());
  switch_(index, arms, here());
}

Value item_count(const Object& items) {
  if (items.get<List>()) return items.list().size();
  const Value tensor = items.value("what a for goes over");
  if (tensor.rank() == 0) refuse("a for cannot go over a scalar\n  help: use range(...)");
  return extent(tensor, 0);
}

Steps parse_for(const Json& node, StepContext context) {
  const Json in = node.at("in");
  std::optional<Expression> bounds;
  if (in.is_string()) bounds = parse_expression(in.string(), in.loc());
  if (bounds && !is_call_of(*bounds, "range")) bounds.reset();
  if (bounds) {
    if (bounds->operands.size() < 2 || bounds->operands.size() > 4 ||
        !bounds->labels.back().empty()) {
      in.fail("range takes (stop), (start, stop) or (start, stop, step)");
    }
    bounds->kind = Expression::Kind::List;
    bounds->operands.erase(bounds->operands.begin());
  }
  return [target = parse_target(node.at("for"), node.at("for").loc()), bounds = std::move(bounds),
          items = parse_term(in), parts = LoopParts(node, context), loc = in.loc()](Scope& scope) {
    const At at(loc);
    const Object over = bounds ? scope.evaluate(*bounds) : items(scope);
    const Values numbers = bounds ? over.scalars("a range") : Values{item_count(over)};
    const Range range = numbers.size() == 1
                            ? Range(numbers[0])
                            : Range(numbers[0], numbers[1], numbers.size() == 3 ? numbers[2] : 1);
    const auto take = [&](const Object& item) {
      target(scope, item);
      parts.body(scope);
    };
    const auto body = [&](const Value& index) {
      bounds ? take(index) : with_item(over, index, take);
    };
    for_(range, body, parts.options(scope), parts.loc);
  };
}

/// A step that takes the samples for which its expression is true out of the block.
Steps parse_exit(const Json& condition, void (*exit)(const Where&), const char* word) {
  return [test = Operand(condition, "a condition"), exit, word](Scope& scope) {
    const auto leave = [&] {
      const At at(test.loc);
      probe_turn({word});
      exit(test.loc);
    };
    if_(test(scope), {leave, test.loc}, test.loc);
  };
}

Steps parse_loop_exit(const Json& node, StepContext context) {
  const bool breaks = node.find("break").has_value();
  const char* word = breaks ? "break" : "continue";
  if (!context.in_loop) node.fail(std::format("'{}' is outside a loop", word));
  return parse_exit(node.at(word), breaks ? break_ : continue_, word);
}

Steps parse_drop(const Json& node, StepContext) {
  return parse_exit(node.at("drop"), drop, "drop");
}

Steps parse_return(const Json& node, StepContext context) {
  return [result = parse_term(node.at("return")), context, loc = node.loc()](Scope& scope) {
    const Object object = result(scope);
    const At at(loc);
    if (!context.in_function && !object.is_none()) {
      refuse(
          "outside a function, 'return' takes null: it skips the remaining steps, and the outputs "
          "follow");
    }
    return_(object, loc);
  };
}

Steps parse_def(const Json& node, StepContext) {
  const Target target = parse_target(node.at("def"), node.loc());
  std::vector<Parameter> parameters;
  std::vector<Target> arguments;
  for (const Json& item : node.find("params") ? node.at("params").items() : std::vector<Json>{}) {
    arguments.push_back(parse_target(item, node.loc()));
    parameters.push_back({shown_name(item.string())});
  }
  return [=, name = shown_name(node.at("def").string()),
          steps = parse_steps(node.at("do"), {.in_function = true})](Scope& scope) {
    target(scope, local_function(name, parameters, [=, &scope](const Arguments& given) {
             for (const auto& [target, argument] : std::views::zip(arguments, given))
               target(scope, argument.object);
             return steps(scope), Object();
           }));
  };
}

Steps parse_fail(const Json& node, StepContext) {
  return [text = node.at("fail").string(), loc = node.loc()](Scope&) { fail(text, loc); };
}

Steps parse_check(const Json& node, StepContext) {
  const std::optional<Json> message = node.find("message");
  return [condition = Operand(node.at("check"), "a condition"),
          text = message ? message->string() : "the check " + node.at("check").dump() + " failed"](
             Scope& scope) { check(condition(scope), text, condition.loc); };
}

struct StepKind {
  std::vector<std::string> keys;  ///< the first names the kind
  Steps (*parse)(const Json&, StepContext);
};

Steps parse_step(const Json& step, StepContext context) {
  const Json node = step.find("at") ? step.placed_at(step.at("at").string()) : step;
  static const std::vector<StepKind> kKinds{
      {{"set", "to"}, parse_set},
      {{"if", "then", "else"}, parse_if},
      {{"switch", "cases", "default"}, parse_switch},
      {{"match", "as", "cases", "default"}, parse_match},
      {{"while", "test", "do", "else", "max_trips"}, parse_while},
      {{"for", "in", "do", "else", "max_trips"}, parse_for},
      {{"break"}, parse_loop_exit},
      {{"continue"}, parse_loop_exit},
      {{"return"}, parse_return},
      {{"check", "message"}, parse_check},
      {{"drop"}, parse_drop},
      {{"fail"}, parse_fail},
      {{"def", "params", "do"}, parse_def},
  };
  std::vector<std::string> names;
  for (const StepKind& kind : kKinds) {
    names.push_back(kind.keys[0]);
    if (!node.find(names.back())) continue;
    std::vector<std::string> allowed = kind.keys;
    allowed.emplace_back("at");
    node.allow_only(allowed);
    return kind.parse(node, context);
  }
  const std::string cause =
      std::format("a step has one of the keys {}", join_formatted(names, ", "));
  for (const auto& [key, member] : node.members()) {
    if (const std::string help = suggest(key, names); !help.empty())
      member.fail("unknown key; " + cause + help);
  }
  node.fail(cause);
}

}  // namespace

Steps parse_steps(const std::optional<Json>& list, StepContext context) {
  std::vector<Steps> steps;
  for (const Json& node : list ? list->items() : std::vector<Json>{})
    steps.push_back(parse_step(node, context));
  return [steps = std::move(steps)](Scope& scope) {
    for (const Steps& step : steps) step(scope);
  };
}

Term parse_term(const Json& node) {
  if (!node.is_array()) {
    if (node.is_object()) node.fail("expected an expression, not an object");
    return
        [expression = parse_expression(node.is_string() ? node.string() : node.dump(), node.loc()),
         loc = node.loc()](Scope& scope) {
          const At at(loc);
          return scope.evaluate(expression);
        };
  }
  auto terms = node.items() | std::views::transform(parse_term) | std::ranges::to<std::vector>();
  return [terms = std::move(terms), loc = node.loc()](Scope& scope) {
    const At at(loc);
    List items;
    for (const Term& term : terms) items.push_back(term(scope));
    return Object(std::move(items));
  };
}

}  // namespace ab
