#include "ir/builder.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

namespace ab::ir {
namespace {

/// Bytes that are equal for two ops exactly when they compute the same thing from the same values.
class Fingerprint {
 public:
  explicit Fingerprint(const Op& op) {
    bytes.reserve(128);
    add(op);
  }
  std::string bytes;

 private:
  void add(int64_t word) { bytes.append(reinterpret_cast<const char*>(&word), sizeof word); }

  void use(const Values& values) {
    add(std::ssize(values));
    for (const Value& value : values) {
      const auto local = locals_.find(value);
      add(local == locals_.end() ? reinterpret_cast<intptr_t>(&value.type()) : -1 - local->second);
    }
  }

  void define(const Values& values) {
    add(std::ssize(values));
    for (const Value& value : values) {
      if (depth_ > 0) locals_.emplace(value, locals_.size());
      const Type& type = value.type();
      add(static_cast<int>(type.dtype) << 16 | static_cast<int>(type.layout) << 8 | type.rank());
      for (const int32_t extent : type.shape) add(extent);
    }
  }

  void add(const Op& op) {
    add(static_cast<int64_t>(op.code));
    add(op.number);
    add(reinterpret_cast<intptr_t>(op.callee.get()));
    add(reinterpret_cast<intptr_t>(op.data.get()));
    add(std::ssize(op.text));
    bytes += op.text;

    use(op.operands);
    add(std::ssize(op.regions));
    ++depth_;
    for (const Region& region : op.regions) {
      define(region.args);
      add(std::ssize(region.ops));
      for (const Op& inner : region.ops) add(inner);
      use(region.yields);
    }
    --depth_;
    define(op.results);
  }

  ValueMap<int64_t> locals_;
  int depth_ = 0;
};

RegionKind kind_of_regions(Opcode code) {
  if (code == Opcode::Switch) return RegionKind::Once;
  return code == Opcode::Loop ? RegionKind::Trips : RegionKind::Elements;
}

Values look_up(const Values& values, const ValueMap<Value>& renamed) {
  Values found = values;
  for (Value& value : found) {
    if (const auto entry = renamed.find(value); entry != renamed.end()) value = entry->second;
  }
  return found;
}

Values new_values_like(const Values& values) {
  Values made;
  made.reserve(values.size());
  for (const Value& value : values) made.emplace_back(value.type(), value.name());
  return made;
}

void bind_all(const Values& from, const Values& to, ValueMap<Value>& renamed) {
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] != to.at(i)) renamed[from[i]] = to[i];
  }
}

}  // namespace

void Builder::open(Region& region, RegionKind kind) {
  const size_t depth = frames_.size();
  frames_.push_back({&region, kind, kind == RegionKind::Elements || (depth > 0 && in_elements())});
  for (const Value& arg : region.args) depths_[arg] = depth;
  for (const Op& op : region.ops) define(op, depth);
}

void Builder::define(const Op& op, size_t depth) {
  for (const Value& result : op.results) {
    depths_[result] = depth;
    definitions_[result] = &op;
  }
}

void Builder::close() {
  const Frame& frame = frames_.back();
  for (const Value& arg : frame.region->args) depths_.erase(arg);
  for (const Op& op : frame.region->ops) {
    for (const Value& result : op.results) {
      depths_.erase(result);
      definitions_.erase(result);
    }
  }
  for (const std::string& fingerprint : frame.fingerprints) available_.erase(fingerprint);
  frames_.pop_back();
}

Region Builder::region(RegionKind kind, const std::vector<Type>& arg_types,
                       const std::function<Values(const Values&)>& fill) {
  Region made;
  for (const Type& type : arg_types) made.args.emplace_back(type);
  {
    const Inside inside(*this, made, kind);
    made.yields = fill(made.args);
  }
  return made;
}

std::optional<Value> Builder::fold_extent(const Value& tensor, int axis) {
  if (tensor.type().shape.at(axis) != kDynamic) return index(tensor.type().shape[axis]);
  const Op* source = definition(tensor);
  if (!source) return std::nullopt;
  if (source->code == Opcode::Generate)
    return source->operands[axis - (source->number != kUnstacked && axis > source->number)];
  if (source->code == Opcode::Resample) return extent(source->operands[1 + 3 * axis], 0);
  if (source->code == Opcode::Scan) return extent(source->operands[0], axis);
  return std::nullopt;
}

std::optional<Value> Builder::fold(const Op& op) {
  if (op.code == Opcode::Extent) return fold_extent(op.operands[0], static_cast<int>(op.number));
  if (!is_arithmetic(op.code)) return std::nullopt;
  std::array<Scalar, 3> known{};
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const std::optional<Scalar> value = constant_value(op.operands[i]);
    if (!value) return std::nullopt;
    if (op.code == Opcode::Select) return op.operands[*value ? 1 : 2];
    known.at(i) = *value;
  }
  const DType dtype = op.result().dtype();
  return constant(
      dtype, evaluate(op.code, op.operands.back().dtype(), dtype, known[0], known[1], known[2]));
}

size_t Builder::placement(const Op& op) const {
  size_t depth = frames_.size() - 1;
  if (op.code == Opcode::Const || op.code == Opcode::ConstTensor || op.code == Opcode::Parameter)
    return 0;
  // A check leaves the body of a stage because a sample fails as a whole.
  const bool is_check = op.code == Opcode::Check;
  if (op.kind() != OpClass::Scalar && !is_check) return depth;
  size_t needed = 0;
  for (const Value& operand : op.operands) needed = std::max(needed, depths_.at(operand));
  while (depth > needed &&
         (frames_[depth].in_elements || (!is_check && frames_[depth].kind == RegionKind::Trips))) {
    --depth;
  }
  return depth;
}

Values Builder::emit(Op op) {
  ++work_;
  if (op.loc.empty()) op.loc = loc;
  if (const std::optional<Value> folded = fold(op)) return {*folded};
  if (rule_) {
    Loc outer = std::exchange(loc, op.loc);
    std::optional<Values> replaced = rule_(*this, op);
    loc = std::move(outer);
    if (replaced) {
      for (auto&& [replacement, result] : std::views::zip(*replaced, op.results))
        replacement.suggest_name(result.name());
      return std::move(*replaced);
    }
  }
  const size_t depth = placement(op);
  Frame& frame = frames_[depth];
  // Whole branches are rarely equal, and comparing them would cost their size at every level.
  const bool comparable =
      op.code != Opcode::Callback && (op.kind() != OpClass::Control || frame.in_elements);
  if ((share_ && comparable) || op.code == Opcode::Const || op.code == Opcode::Extent) {
    const auto [entry, is_new] = available_.emplace(Fingerprint(op).bytes, op.results);
    if (!is_new) return entry->second;
    frame.fingerprints.push_back(entry->first);
  }
  const Op& placed = frame.region->ops.emplace_back(std::move(op));
  define(placed, depth);
  return placed.results;
}

Value Builder::emit(Opcode code, Values operands, Type type, int64_t number) {
  return emit({code, std::move(operands), {Value(std::move(type))}, number}).front();
}

Value Builder::apply(Opcode code, Values operands) {
  const DType dtype = is_comparison(code) ? DType::Bool : operands.back().dtype();
  return emit(code, std::move(operands), {dtype});
}

Value Builder::cast(const Value& value, DType dtype) {
  return value.dtype() == dtype ? value : emit(Opcode::Cast, {value}, {dtype});
}

Value Builder::constant(DType dtype, Scalar value) {
  return emit(Opcode::Const, {}, {dtype}, value);
}

Value Builder::constant_tensor(Type type, std::shared_ptr<const std::string> data) {
  return emit({.code = Opcode::ConstTensor,
               .results = {Value(std::move(type))},
               .data = std::move(data)})
      .front();
}

Value Builder::extent(const Value& tensor, int axis) {
  return emit(Opcode::Extent, {tensor}, {DType::I32}, axis);
}

Value Builder::load(const Value& tensor, const Values& indices) {
  Values operands{tensor};
  operands.append_range(indices);
  return emit(Opcode::Load, std::move(operands), {tensor.dtype()});
}

Value Builder::stage(Opcode code, const Values& extents, int64_t number,
                     const std::function<Values(const Values&)>& element,
                     const std::function<Type(const Values&)>& type_of) {
  Op op{code, extents, {}, number};
  op.regions.push_back(
      region(RegionKind::Elements, std::vector<Type>(extents.size(), {DType::I32}), element));
  op.results.emplace_back(type_of(op.body().yields));
  return emit(std::move(op)).front();
}

Value Builder::generate(const Values& extents, Layout layout, int64_t stacked_axis,
                        const std::function<Values(const Values&)>& element) {
  return stage(Opcode::Generate, extents, stacked_axis, element, [&](const Values& yields) {
    Type type{yields.at(0).dtype(), {}, layout};
    for (const Value& n : extents) type.shape.push_back(constant_value(n).value_or(kDynamic));
    if (stacked_axis != kUnstacked) {
      type.shape.insert(type.shape.begin() + stacked_axis, static_cast<int32_t>(yields.size()));
    }
    return type;
  });
}

Values Builder::loop(const Value& trips, const Values& initial,
                     const std::function<Values(const Values&)>& trip) {
  Op op{Opcode::Loop, {trips}, new_values_like(initial)};
  std::vector<Type> arg_types{{DType::I32}};
  for (const Value& value : initial) {
    op.operands.push_back(value);
    arg_types.push_back(value.type());
  }
  op.regions.push_back(region(RegionKind::Trips, arg_types, trip));
  return emit(std::move(op));
}

Values Builder::branch(const Value& selector, std::vector<Region> arms) {
  Op op{Opcode::Switch, {selector}};
  for (size_t i = 0; i < arms.front().yields.size(); ++i) {
    Type type = arms.front().yields[i].type();
    for (const Region& arm : arms) type = join(type, arm.yields[i].type());
    op.results.emplace_back(type);
  }
  op.regions = std::move(arms);
  return emit(std::move(op));
}

Values Builder::copy_ops(const Region& region, ValueMap<Value>& renamed, bool fresh) {
  for (const Op& op : region.ops) {
    Op copy{op.code,
            look_up(op.operands, renamed),
            fresh ? new_values_like(op.results) : op.results,
            op.number,
            op.text,
            std::vector<Region>(op.regions.size()),
            op.loc,
            op.callee,
            op.data};
    if (!call_stack_.empty() && (op.kind() == OpClass::Failing || op.callee)) {
      copy.loc = called_from(op.loc, call_stack_);
    }
    for (auto&& [original, inner] : std::views::zip(op.regions, copy.regions)) {
      inner.args = fresh ? new_values_like(original.args) : original.args;
      bind_all(original.args, inner.args, renamed);
      open(inner, kind_of_regions(op.code));
      inner.yields = copy_ops(original, renamed, fresh);
      close();
    }
    bind_all(op.results, emit(std::move(copy)), renamed);
  }
  return look_up(region.yields, renamed);
}

Values Builder::inline_region(const Region& region, const Values& args) {
  ValueMap<Value> renamed;
  bind_all(region.args, args, renamed);
  return copy_ops(region, renamed, true);
}

Values Builder::inline_call(const Op& call) {
  Loc outer = std::exchange(call_stack_, call.loc);
  Values results = inline_region(call.callee->body, call.operands);
  call_stack_ = std::move(outer);
  return results;
}

const Op* Builder::definition(const Value& value) const {
  const auto entry = definitions_.find(value);
  return entry == definitions_.end() ? nullptr : entry->second;
}

std::optional<Scalar> Builder::constant_value(const Value& value) const {
  const Op* op = definition(value);
  return op && op->code == Opcode::Const ? std::optional(op->number) : std::nullopt;
}

Program rewrite(const Program& program, Rule rule) {
  Program result{program.inputs, program.outputs, {program.body.args, {}, {}}, program.parameters};
  Builder builder(true, std::move(rule));
  ValueMap<Value> renamed;
  builder.open(result.body, RegionKind::Once);
  result.body.yields = builder.copy_ops(program.body, renamed, false);
  return result;
}

}  // namespace ab::ir
