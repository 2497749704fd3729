#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/evaluate.h"
#include "ir/op.h"

namespace ab::ir {

class Builder;

/// Offered each op before it is placed, with its regions already built. Returns the values to use
/// in place of its results, or nothing to keep it. Ops that a rule emits are offered to it too.
using Rule = std::function<std::optional<Values>(Builder&, const Op&)>;

/// How often a region runs, which decides what may move out of it.
enum class RegionKind : uint8_t {
  Once,      ///< the program, or an arm
  Trips,     ///< the body of a loop
  Elements,  ///< the body of a stage
};

/// Appends ops to the innermost open region. It folds constants and the extents of stages, and
/// places scalar ops outside any loop or stage whose indices they do not use.
class Builder {
 public:
  /// With `share`, an op equal to one already in scope is not placed again.
  explicit Builder(bool share = false, Rule rule = {}) : share_(share), rule_(std::move(rule)) {}

  /// Opens a region, which may already hold ops. It must stay in place until `close`.
  void open(Region& region, RegionKind kind);
  void close();
  /// Keeps a region open for as long as it lives.
  class Inside {
   public:
    Inside(Builder& builder, Region& region, RegionKind kind) : builder_(builder) {
      builder.open(region, kind);
    }
    ~Inside() { builder_.close(); }
    Inside(const Inside&) = delete;
    Inside& operator=(const Inside&) = delete;

   private:
    Builder& builder_;
  };
  /// Builds a whole region; `fill` takes its arguments and returns its yields.
  Region region(RegionKind kind, const std::vector<Type>& arg_types,
                const std::function<Values(const Values&)>& fill);

  Values emit(Op op);
  Value emit(Opcode code, Values operands, Type type, int64_t number = 0);
  /// An arithmetic op other than a cast, whose type follows from its operands.
  Value apply(Opcode code, Values operands);
  Value cast(const Value& value, DType dtype);
  Value constant(DType dtype, Scalar value);
  Value index(int64_t value) { return constant(DType::I32, value); }
  /// `data` holds the elements of the static `type`, in row-major order.
  Value constant_tensor(Type type, std::shared_ptr<const std::string> data);
  Value extent(const Value& tensor, int axis);
  Value load(const Value& tensor, const Values& indices);
  /// Emits an op whose operands are a domain. Its result has the type that `type_of` makes from the
  /// body's yields.
  Value stage(Opcode code, const Values& extents, int64_t number,
              const std::function<Values(const Values&)>& element,
              const std::function<Type(const Values&)>& type_of);
  Value generate(const Values& extents, Layout layout, int64_t stacked_axis,
                 const std::function<Values(const Values&)>& element);
  /// `trip` takes the trip number and the carried values, and returns whether to go on and the next
  /// carried values.
  Values loop(const Value& trips, const Values& initial,
              const std::function<Values(const Values&)>& trip);
  /// Emits a switch whose results join the types that the arms yield.
  Values branch(const Value& selector, std::vector<Region> arms);

  /// Emits a copy of the region's ops, with new results, and returns what it yields.
  Values inline_region(const Region& region, const Values& args = {});
  /// The same for the function of a Call. Ops that can fail gain the call's place.
  Values inline_call(const Op& call);
  /// The op that defines a value, or null for an argument.
  const Op* definition(const Value& value) const;
  std::optional<Scalar> constant_value(const Value& value) const;
  bool in_scope(const Value& value) const { return depths_.contains(value); }
  size_t depth() const { return frames_.size(); }
  /// How many ops have been offered, placed or not.
  int64_t work() const { return work_; }
  /// Whether ops now go into the body of a stage.
  bool in_elements() const { return frames_.back().in_elements; }
  /// Whether the value may differ between the elements of the stage being built.
  bool varies(const Value& value) const { return frames_[depths_.at(value)].in_elements; }

  /// The place given to ops that are emitted without one.
  Loc loc;

 private:
  friend Program rewrite(const Program& program, Rule rule);

  struct Frame {
    Region* region;
    RegionKind kind;
    bool in_elements;
    std::vector<std::string> fingerprints = {};
  };

  Values copy_ops(const Region& region, ValueMap<Value>& renamed, bool fresh);
  void define(const Op& op, size_t depth);
  std::optional<Value> fold_extent(const Value& tensor, int axis);
  std::optional<Value> fold(const Op& op);
  size_t placement(const Op& op) const;

  bool share_;
  Rule rule_;
  std::vector<Frame> frames_;
  ValueMap<size_t> depths_;
  ValueMap<const Op*> definitions_;
  Loc call_stack_;
  int64_t work_ = 0;
  std::unordered_map<std::string, Values> available_;
};

/// Rebuilds a program through a rule, sharing equal ops. An op that stays keeps its results, so an
/// analysis of `program` can be consulted by value from inside the rule.
Program rewrite(const Program& program, Rule rule);

}  // namespace ab::ir
