#include "frontend/object.h"

#include <format>

#include "frontend/registry.h"
#include "frontend/role.h"
#include "frontend/tensor.h"
#include "frontend/tracer.h"

namespace ab {

Object::Object(Compound::Kind kind, std::vector<std::string> labels, List items) {
  Compound made{kind, std::move(labels), std::move(items)};
  for (const Object& item : made.items) {
    const Compound* inner = item.get<Compound>();
    made.leaves += inner ? inner->leaves : 1;
    made.depth = std::max(made.depth, inner ? inner->depth + 1 : 1);
  }
  if (made.leaves > kMaxObjectLeaves || made.depth > kMaxObjectNesting) {
    refuse(std::format("a list or record holds more than {} items, or nests more than {} deep",
                       kMaxObjectLeaves, kMaxObjectNesting));
  }
  content_.emplace<std::shared_ptr<const Compound>>(
      std::make_shared<const Compound>(std::move(made)));
}

const Compound* Object::get(Compound::Kind kind) const {
  const Compound* compound = get<Compound>();
  return compound && compound->kind == kind ? compound : nullptr;
}

Object Object::map_traced(const std::function<Value(const Value&)>& replace) const {
  if (const Value* value = get<Value>()) return value->known() ? *value : replace(*value);
  const Compound* compound = get<Compound>();
  if (!compound) return *this;
  Tracer::current().spend(std::ssize(compound->items) / 2);
  List items;
  items.reserve(compound->items.size());
  for (const Object& item : compound->items) items.push_back(item.map_traced(replace));
  return {compound->kind, compound->labels, std::move(items)};
}

std::string Object::signature() const {
  const auto quote = [](const std::string& text) {
    return std::format("'{}:{}", text.size(), text);
  };
  if (const Value* value = get<Value>()) {
    const auto show = [](const Value& x) { return x.known() ? std::to_string(*x.known()) : "?"; };
    return std::format("{}{}={},{},{};", to_string(value->type()), value->is_weak() ? "~" : "",
                       show(*value), show(value->get_plain_flag()),
                       show(value->get_overflow_flag()));
  }
  if (const std::string* text = get<std::string>()) return quote(*text);
  if (const Callable* function = get<Callable>())
    return std::format("{};", static_cast<const void*>(function->get()));
  const Compound* compound = get<Compound>();
  if (!compound) return is_none() ? "None;" : "-";
  std::string text = std::format("({}", static_cast<int>(compound->kind));
  for (const std::string& label : compound->labels) text += quote(label);
  text += '|';
  for (const Object& item : compound->items) text += item.signature();
  return text + ')';
}

void Object::mismatch(std::string_view what, std::string_view expected) const {
  refuse(std::format("{} must be {}, not {}", what, expected, describe()));
}

Value Object::value(std::string_view what) const {
  if (get<List>()) return stack(scalars(what));
  if (const std::optional<Role> role = Role::of(*this)) return role->data;
  if (!get<Value>()) mismatch(what, "a number or a tensor");
  return *get<Value>();
}

Value Object::scalar(std::string_view what) const {
  if (!get<Value>() || get<Value>()->rank() != 0) mismatch(what, "a scalar");
  return *get<Value>();
}

Values Object::scalars(std::string_view what) const {
  Values result;
  if (const Value* vector = get<Value>(); vector && vector->rank() == 1) {
    constexpr int kMostNumbers = 1024;
    const int length = vector->type().shape[0];
    if (length == kDynamic || length > kMostNumbers)
      mismatch(what, std::format("a list, or a vector of a fixed length up to {}", kMostNumbers));
    for (int i = 0; i < length; ++i) result.push_back(unchecked::load(*vector, {i}));
    return result;
  }
  if (!get<List>()) return {scalar(what)};
  for (const Object& item : *get<List>()) {
    result.push_back(item.scalar(std::format("each item of {}", what)));
  }
  return result;
}

const List& Object::list(std::string_view what) const {
  if (!get<List>()) mismatch(what, "a list");
  return *get<List>();
}

const std::string& Object::text(std::string_view what) const {
  if (!get<std::string>()) mismatch(what, "a string");
  return *get<std::string>();
}

bool Object::flag(std::string_view what) const {
  const Value* value = get<Value>();
  if (!value || value->dtype() != DType::Bool || !value->known_integer()) {
    mismatch(what, "True or False");
  }
  return value->known_integer() != 0;
}

std::string Object::describe() const {
  if (const Value* value = get<Value>()) return ab::describe(value->type());
  if (const List* items = get<List>()) return std::format("a list of {}", items->size());
  if (const std::string* text = get<std::string>()) return std::format("the string '{}'", *text);
  if (const Callable* function = get<Callable>()) return "the function " + (*function)->name;
  if (const Compound* tagged = get(Compound::Kind::Union)) return "the union " + tagged->labels[0];
  if (const std::optional<Role> role = Role::of(*this)) return role->describe();
  if (get(Compound::Kind::Record)) return "a record";
  if (get(Compound::Kind::Part)) return "a part of a split";
  if (get(Compound::Kind::Ragged)) return "a ragged output, which pad_batch would make a tensor";
  return "None";
}

}  // namespace ab
