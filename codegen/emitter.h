#pragma once

#include <format>
#include <string>
#include <vector>

#include "codegen/module.h"
#include "ir/evaluate.h"

namespace ab::codegen {

/// The prelude's name for a scalar dtype, or View for a tensor.
std::string c_type(const Type& type);
std::string literal(DType dtype, ir::Scalar value);

/// Writes scalar arithmetic, loads, calls and control flow in the C that both dialects share.
/// Values are numbered in order of appearance.
class Emitter {
 public:
  explicit Emitter(Unit& unit) : unit_(unit), constants_(unit.module.constants) {}
  virtual ~Emitter() = default;

 protected:
  /// Writes the statements that define the op's results.
  virtual void emit(const ir::Op& op);
  /// Names a value that is defined outside what is being written. May write statements.
  virtual std::string import(const ir::Value& value);
  virtual std::string type_of(const ir::Value& value) const { return c_type(value.type()); }
  /// `source`, as it is assigned to `target`.
  virtual std::string as(const ir::Value& source, const ir::Value& target);

  void emit(const ir::Region& region);
  /// Without `with_ops`, the arms only yield.
  void emit_switch(const ir::Op& op, bool with_ops);
  void emit_loop(const ir::Op& op);
  /// Declares a loop's results, set to its initial values.
  void declare_carried(const ir::Op& loop);
  /// The body reads copies of those, so that carried values can swap.
  void begin_trip(const ir::Op& loop);
  /// In annotated source, says where the op comes from, if the last one came from elsewhere.
  void annotate(const ir::Op& op);
  /// In annotated source, an identifier made from the user's name; otherwise `fallback`.
  std::string stem(const std::string& users_name, const std::string& fallback) const;

  std::string use(const ir::Value& value);
  std::vector<std::string> use(const ir::Values& values);
  /// A new name, which is the value's until the enclosing block closes.
  std::string name(const ir::Value& value);
  std::string temporary() { return std::format("v{}", names_used_++); }
  std::string define(const ir::Value& value, const std::string& expression);
  std::string extent(const ir::Value& tensor, int axis);
  /// The product of the extents of the axes from `begin` up to `end`.
  std::string elements(const ir::Value& tensor, int begin, int end);
  /// A typed pointer to a tensor's elements.
  std::string data(const ir::Value& tensor);
  /// The row-major position of these indices among the tensor's leading axes.
  std::string offset(const ir::Value& tensor, const std::vector<std::string>& indices);

  template <class... Args>
  void line(std::format_string<Args...> format, Args&&... args) {
    text_.append(2 * scopes_.size() - 2, ' ');
    text_ += std::format(format, std::forward<Args>(args)...) + '\n';
  }
  /// Starts a block: `head {`.
  void open(const std::string& head);
  void close();

  /// What is known inside one block.
  struct Scope {
    ir::ValueMap<std::string> names;
    std::unordered_map<std::string, std::string> temporaries;  ///< by expression
  };
  /// A constant with this expression, declared unless one is in scope.
  std::string shared(const std::string& type, const std::string& expression);

  Unit& unit_;
  const ir::ValueMap<ir::Scalar>& constants_;
  std::string text_;

 private:
  void emit_call(const ir::Op& op);
  std::string callee_name(const ir::Function& function);

  std::vector<Scope> scopes_{1};
  Loc annotated_;
  int names_used_ = 0;
};

}  // namespace ab::codegen
