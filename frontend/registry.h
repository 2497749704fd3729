#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "frontend/object.h"

namespace ab {

/// One argument of a call, bound to its parameter. It converts to what an op's C++ function takes,
/// or throws CompileError naming the op and the parameter.
class Argument {
 public:
  Argument(Object object, std::string what) : object(std::move(object)), what(std::move(what)) {}

  Value value() const { return object.value(what); }
  Value scalar() const;
  std::optional<Value> scalar_if_given() const {
    return object.is_none() ? std::nullopt : std::optional(scalar());
  }
  /// None counts as an empty list.
  Values scalars() const;
  /// None counts as an empty string.
  std::string text() const { return object.is_none() ? "" : object.text(what); }
  bool flag() const { return object.flag(what); }
  /// The index of a string among `choices`, in any letter case.
  size_t choice(const std::vector<std::string>& choices) const;
  DType dtype() const;
  /// An integer in this range that is known while tracing.
  int known_integer(int least, int most) const;

  Object object;
  std::string what;
};

using Arguments = std::vector<Argument>;

/// A last parameter whose name starts with `**` gets a record of the keywords that match no other.
struct Parameter {
  std::string name;
  std::optional<Object> fallback = {};
};

/// An op as the JSON spec, and any other frontend that calls by name, sees it.
struct OpDefinition {
  std::string name;
  std::vector<Parameter> parameters;
  std::string summary;
  std::function<Object(const Arguments&)> trace;
  /// Whether it is given the parts of a split as they are, instead of running on what they hold.
  bool takes_parts = false;
  /// Whether it is traced with its caller's default float. Otherwise that is float32, and its
  /// float64, uint32 and uint64 scalar arguments become float32 and int64.
  bool keeps_default_float = false;
};

using Keywords = std::vector<std::pair<std::string, Object>>;

/// Binds arguments as Python does and traces the op.
Object call(const OpDefinition& op, const List& positional, const Keywords& keywords);

class Registry {
 public:
  /// Replaces any op of the same name.
  void add(OpDefinition op);
  /// Null if there is none.
  Callable find(const std::string& name) const;
  std::vector<std::string> names() const;

 private:
  std::map<std::string, Callable> ops_;
};

}  // namespace ab
