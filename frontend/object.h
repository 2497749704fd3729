#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "frontend/value.h"

namespace ab {

class Object;
using List = std::vector<Object>;
struct OpDefinition;
using Callable = std::shared_ptr<const OpDefinition>;

inline constexpr size_t kMaxObjectLeaves = 100'000;
inline constexpr size_t kMaxObjectNesting = 100;

/// Objects inside an object. frontend/compound.h, role.h and collate.h give the kinds their
/// meaning.
struct Compound {
  enum class Kind : uint8_t { List, Record, Union, Part, Role, Ragged };
  Kind kind;
  std::vector<std::string> labels;
  List items;
  size_t leaves = 1, depth = 1;
};

/// Stands where no sample on the path being traced has anything, such as the payload of a tag that
/// none of them holds.
struct Absent {};

/// Anything that a variable or an argument can hold. Only its Values differ between samples; the
/// rest is fixed while tracing. The accessors throw CompileError, naming `what` was expected.
class Object {
 public:
  Object() = default;  ///< None
  template <class T>
    requires std::same_as<T, Value> || std::is_arithmetic_v<T>
  Object(T value) : content_(Value(std::move(value))) {}
  Object(std::string text) : content_(std::move(text)) {}
  Object(const char* text) : content_(std::string(text)) {}
  Object(List items) : Object(Compound::Kind::List, {}, std::move(items)) {}
  Object(const Values& values) : Object(List(values.begin(), values.end())) {}
  Object(Callable function) : content_(std::move(function)) {}
  Object(Absent absent) : content_(absent) {}
  Object(Compound::Kind kind, std::vector<std::string> labels, List items);

  bool is_none() const { return get<std::monostate>() != nullptr; }
  /// Null unless it is a Value, std::string, Callable, Absent, Compound or List, as asked.
  template <class T>
  const T* get() const {
    if constexpr (std::same_as<T, List>) {
      const Compound* list = get(Compound::Kind::List);
      return list ? &list->items : nullptr;
    } else if constexpr (std::same_as<T, Compound>) {
      const auto* compound = std::get_if<std::shared_ptr<const Compound>>(&content_);
      return compound ? compound->get() : nullptr;
    } else {
      return std::get_if<T>(&content_);
    }
  }
  const Compound* get(Compound::Kind kind) const;

  /// A list of numbers counts as a vector, and a role as its data.
  Value value(std::string_view what = "this") const;
  Value scalar(std::string_view what) const;
  /// A list of scalars. A lone scalar counts as a list of one.
  Values scalars(std::string_view what) const;
  const List& list(std::string_view what = "this") const;
  const std::string& text(std::string_view what) const;
  /// True or False, known while tracing.
  bool flag(std::string_view what) const;
  [[noreturn]] void mismatch(std::string_view what, std::string_view expected) const;

  /// A copy with each Value that is not a known number replaced, in order.
  Object map_traced(const std::function<Value(const Value&)>& replace) const;
  /// Text that is equal for two objects exactly when they differ at most in which traced values,
  /// of the same types, they hold.
  std::string signature() const;
  /// "None", "a list of 2", "uint8[?,?,3] (HWC)"
  std::string describe() const;

 private:
  std::variant<std::monostate, Value, std::string, Callable, Absent,
               std::shared_ptr<const Compound>>
      content_;
};

}  // namespace ab
