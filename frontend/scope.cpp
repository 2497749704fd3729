#include "frontend/scope.h"

#include <format>
#include <ranges>

#include "frontend/function.h"
#include "frontend/library.h"
#include "frontend/probe.h"
#include "frontend/python_arithmetic.h"
#include "frontend/subscript.h"
#include "frontend/suggest.h"

namespace ab {
namespace {

using Kind = Expression::Kind;

/// Bounds the stack, which the nesting of each expression along a chain of calls adds to.
constexpr int kMaxEvaluationDepth = 1000;

Value apply_to_whole(const std::string& symbol, const Object& a, const Object& b) {
  if (symbol.starts_with("is")) {
    if (!b.is_none()) refuse("'is' compares with None only");
    return a.is_none() == (symbol == "is");
  }
  if ((symbol == "==" || symbol == "!=") && a.get<std::string>() && b.get<std::string>()) {
    return (a.text("") == b.text("")) == (symbol == "==");
  }
  // clang-format off
  static const std::map<std::string, Value (*)(const Value&, const Value&)> kOperators{
      {"+", operator+}, {"-", operator-}, {"*", operator*}, {"/", operator/}, {"//", floor_div},
      {"%", operator%}, {"&", operator&}, {"|", operator|}, {"^", operator^},
      {"<<", operator<<}, {">>", operator>>}, {"==", operator==}, {"!=", operator!=},
      {"<", operator<}, {"<=", operator<=}, {">", operator>}, {">=", operator>=}};
  // clang-format on
  const std::string what = std::format("each side of '{}'", symbol);
  // A list of plain numbers does not widen float32 or an image to float64.
  const auto is_narrow = [](const Object& x) {
    const Value* value = x.get<Value>();
    return value && get_fractional_dtype(value->dtype()) != DType::F64;
  };
  const bool stays_narrow = (a.get<List>() && is_narrow(b)) || (b.get<List>() && is_narrow(a));
  const DefaultFloatScope scope(stays_narrow ? DType::F32 : get_default_float());
  const Value left = a.value(what), right = b.value(what);
  const auto operation = kOperators.at(symbol);
  return apply_as_python(symbol, operation, left, right);
}

Object apply(const std::string& symbol, const Object& a, const Object& b, const Library& library) {
  const Callable op = library.registry().find(symbol == "**"  ? "power"
                                              : symbol == "@" ? "matmul"
                                                              : "");
  if (!op) {
    return on_parts({a, b},
                    [&](const List& sides) { return apply_to_whole(symbol, sides[0], sides[1]); });
  }
  if (!a.get<Value>() || !b.get<Value>()) return ab::call(*op, {a, b}, {});
  const auto operation = [&](const Value& x, const Value& y) {
    return ab::call(*op, {x, y}, {}).value();
  };
  return apply_as_python(symbol, operation, a.value(), b.value());
}

Value apply_unary(const std::string& symbol, const Object& operand, const Library& library) {
  if (symbol == "not") return !operand.scalar("a condition");
  const Value x = operand.value(std::format("the operand of '{}'", symbol));
  // Written with a subtraction, which can overflow.
  if (symbol != "+" && is_integer(x.dtype()) && x.get_plain_flag().known_integer() != 0) {
    const Value negated = apply("-", 0, x, library).value();
    return symbol == "-" ? negated : apply("-", negated, 1, library).value();
  }
  return symbol == "-" ? -x : symbol == "~" ? ~x : x;
}

}  // namespace

void Scope::set(const std::string& name, Object object, const Loc& loc) {
  variables_.try_emplace(name, shown_name(name)).first->second.set(std::move(object), loc);
  if (const auto present = presence_.find(name); present != presence_.end())
    present->second.set(true, loc);
}

void Scope::set_optional(const std::string& name, const Value& present, const Value& value,
                         const Loc& loc) {
  set(name, value, loc);
  presence_.try_emplace(name, name + '?', present, loc);
}

std::optional<Object> Scope::find_function(const std::string& name) {
  if (std::optional<Object> own = library_.find({&name, 1})) return own;
  const Callable op = library_.registry().find(name);
  return op ? std::optional<Object>(op) : std::nullopt;
}

Object Scope::read(const std::string& name) {
  if (const auto present = presence_.find(name); present != presence_.end())
    check_here(present->second.value(), std::format("this sample has no '{}'", name));
  if (const auto entry = variables_.find(name); entry != variables_.end())
    return entry->second.get();
  if (std::optional<Object> function = find_function(name)) return *function;
  refuse(
      std::format("there is no variable or field '{}'{}", name, suggest(name, keys(variables_))));
}

Object Scope::function(const std::string& name) {
  // A variable hides a function only if it holds one, so `mean` can be set to `mean(image)`.
  const auto variable = variables_.find(name);
  const Object* held = variable == variables_.end() ? nullptr : variable->second.peek();
  if (held && held->get<Callable>()) return *held;
  if (std::optional<Object> found = find_function(name)) return *found;
  if (variable != variables_.end()) return variable->second.get();
  std::vector<std::string> names = library_.names();
  for (std::string& op : library_.registry().names()) names.push_back(std::move(op));
  refuse(std::format("there is no op or function '{}'{}", name, suggest(name, names)));
}

std::optional<Object> Scope::qualified(const Expression& expression) {
  std::vector<std::string> path;
  const Expression* part = &expression;
  for (; part->kind == Kind::Member; part = &part->operands[0])
    path.insert(path.begin(), part->text);
  if (part->kind != Kind::Name || variables_.contains(part->text)) return std::nullopt;
  path.insert(path.begin(), part->text);
  return library_.find(path);
}

Object Scope::call(const Expression& expression) {
  const Expression& callee = expression.operands[0];
  List positional;
  std::optional<Object> target = callee.kind == Kind::Member ? qualified(callee) : std::nullopt;
  // x.f(y) is f(x, y).
  if (callee.kind == Kind::Member && !target) positional.push_back(evaluate(callee.operands[0]));
  if (!target)
    target = callee.kind == Kind::Name || callee.kind == Kind::Member ? function(callee.text)
                                                                      : evaluate(callee);
  Keywords keywords;
  for (size_t i = 1; i < expression.operands.size(); ++i) {
    Object argument = evaluate(expression.operands[i]);
    if (expression.labels[i].empty()) {
      positional.push_back(std::move(argument));
    } else {
      keywords.emplace_back(expression.labels[i], std::move(argument));
    }
  }
  return ab::call(*target, positional, keywords, here());
}

Object Scope::index(const Expression& expression) {
  List operands;
  for (const Expression& operand : expression.operands) operands.push_back(evaluate(operand));
  const auto look_up = [&](const List& all) {
    const List subscripts(all.begin() + 1, all.end());
    return is_mask(subscripts) ? ab::call(function("_masked"), all, {}, here())
                               : subscript(all[0], subscripts);
  };
  return operands[0].get<List>() && operands[1].get<Value>() ? look_up(operands)
                                                             : on_parts(operands, look_up);
}

/// The comparisons from `position` on. Each operand is evaluated once, and only if those before
/// hold.
Object Scope::compare(const Expression& expression, size_t position, const Object& left) {
  const Object right = evaluate(expression.operands[position + 1]);
  Object holds = apply(expression.labels[position], left, right, library_);
  if (position + 1 == expression.labels.size()) return holds;
  return and_(holds.value("a condition"),
              {[&] { return compare(expression, position + 1, right); }, here()});
}

Value Scope::logical(const Expression& expression) {
  Value result = evaluate(expression.operands[0]).value("a condition");
  for (size_t i = 1; i < expression.operands.size(); ++i) {
    const Arm next{[&] { return evaluate(expression.operands[i]); }, here()};
    result = expression.text == "and" ? and_(result, next) : or_(result, next);
  }
  return result;
}

Object Scope::evaluate(const Expression& expression) {
  const std::vector<Expression>& operands = expression.operands;
  Tracer& tracer = Tracer::current();
  const DefaultFloatScope numpy_floats(DType::F64);
  const Scoped<int> deeper(tracer.session.expression_depth, tracer.session.expression_depth + 1);
  if (tracer.session.expression_depth > kMaxEvaluationDepth) {
    refuse(std::format("expressions and the functions that they call nest more than {} deep",
                       kMaxEvaluationDepth));
  }
  tracer.spend();
  switch (expression.kind) {
    case Kind::Literal:
      return expression.literal;
    case Kind::Name:
      return read(expression.text);
    case Kind::List: {
      List items;
      for (const Expression& item : operands) items.push_back(evaluate(item));
      return items;
    }
    case Kind::Record: {
      Keywords entries;
      for (const auto& [label, operand] : std::views::zip(expression.labels, operands))
        entries.emplace_back(label, evaluate(operand));
      return record(entries);
    }
    case Kind::Member:
      if (std::optional<Object> found = qualified(expression)) return *found;
      refuse(
          std::format("{} has no member '{}'", evaluate(operands[0]).describe(), expression.text));
    case Kind::Call:
      return call(expression);
    case Kind::Index:
      return index(expression);
    case Kind::Slice: {
      const List bounds{evaluate(operands[0]), evaluate(operands[1]), evaluate(operands[2])};
      return slice(bounds[0], bounds[1], bounds[2]);
    }
    case Kind::Unary:
      return on_parts({evaluate(operands[0])},
                      [&](const List& x) { return apply_unary(expression.text, x[0], library_); });
    case Kind::Chain: {
      Object result = evaluate(operands[0]);
      for (size_t i = 1; i < operands.size(); ++i)
        result = apply(expression.labels[i - 1], result, evaluate(operands[i]), library_);
      return result;
    }
    case Kind::Comparison:
      return compare(expression, 0, evaluate(operands[0]));
    case Kind::Logical:
      return logical(expression);
    case Kind::Conditional:
      break;
  }
  const Value condition = evaluate(operands[1]).value("a condition");
  if (!condition.known()) probe_turn({"if: ", condition});
  return if_(condition, {[&] { return evaluate(operands[0]); }, here()},
             {[&] { return evaluate(operands[2]); }, here()}, here());
}

}  // namespace ab
