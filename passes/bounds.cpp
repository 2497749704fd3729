#include "passes/bounds.h"

#include <algorithm>
#include <limits>

namespace ab::passes {
namespace {

using namespace ir;
using enum Opcode;

/// Past these, a value counts as unknown. They bound the stack and the second program's size.
constexpr int kMaxDepth = 400, kMaxSteps = 5000;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Whether a Range can bound values of this dtype that are not exactly known.
bool has_ranges(DType dtype) {
  return !is_half(dtype) && dtype != DType::U32 && dtype != DType::U64;
}

Range exactly(const Value& value) { return {value, value}; }

/// Whether the op only rises, or only falls, along each operand while the others are held, so that
/// its extremes lie at the ends of their ranges. For a division that takes a positive divisor.
bool is_monotone(Opcode code, const std::vector<Range>& in, DType dtype) {
  // clang-format off
  switch (code) {
    case Add: case Sub: case Mul: case Div: case Fma: case Neg: case Min: case Max: case Floor:
    case Rint: case Lt: case Le: case Select: return true;
    case FloorDiv: return is_integer(dtype);
    case Shr: return in[1].is_exact();
    case And: case Or: return dtype == DType::Bool;
    case Cast: return dtype != DType::Bool;
    default: return false;
  }
  // clang-format on
}

}  // namespace

Bounds::Bounds(const Program& program, Builder& builder, Input input)
    : b_(builder), input_(std::move(input)), constants_(constants(program.body)) {
  note(program.body, false);
}

void Bounds::note(const Region& region, bool in_stage) {
  for (const Op& op : region.ops) {
    for (const Value& result : op.results) origins_[result] = {&op, in_stage};
    for (const Region& inner : op.regions) {
      for (const Value& arg : inner.args) origins_[arg] = {&op, in_stage || has_domain(op.code)};
      note(inner, in_stage || has_domain(op.code));
    }
  }
}

Range Bounds::anything(DType dtype) {
  if (!has_ranges(dtype)) return {};
  if (is_float(dtype)) {
    return {b_.constant(dtype, from_double(dtype, -kInfinity)),
            b_.constant(dtype, from_double(dtype, kInfinity))};
  }
  return {b_.constant(dtype, info(dtype).min), b_.constant(dtype, info(dtype).max)};
}

Range Bounds::of(const Value& scalar, Known& inside) {
  const auto origin = origins_.find(scalar);
  if (origin == origins_.end()) return exactly(input_(scalar, -1));
  Known& known = origin->second.in_stage ? inside : outside_;
  if (known.contains(scalar)) return known.at(scalar);
  if (depth_ >= kMaxDepth || ++steps_ > kMaxSteps) return anything(scalar.dtype());
  ++depth_;
  const Range range = derive(scalar, *origin->second.op, inside);
  --depth_;
  return known[scalar] = range;
}

Range Bounds::derive(const Value& scalar, const Op& op, Known& inside) {
  const DType dtype = scalar.dtype();
  const auto all = [&](const Values& values, size_t first = 0) {
    std::vector<Range> ranges;
    for (size_t i = first; i < values.size(); ++i) ranges.push_back(of(values[i], inside));
    return ranges;
  };
  const size_t result = std::ranges::find(op.results, scalar) - op.results.begin();
  if (result == op.results.size()) {  // an index, a trip or a carried value
    const size_t arg = std::ranges::find(op.body().args, scalar) - op.body().args.begin();
    if (op.code == Loop && arg > 0) return anything(dtype);
    const Value count = b_.apply(Max, {of(op.operands[arg], inside).high, b_.index(1)});
    return {b_.index(0), b_.apply(Sub, {count, b_.index(1)})};
  }
  if (op.code == Const || op.code == Opcode::Parameter)
    return exactly(b_.emit(op.code, {}, {dtype}, op.number));
  if (op.code == Extent) return extent(op.operands[0], static_cast<int>(op.number));
  if (op.code == Load) return element(op.operands[0], all(op.operands, 1));
  if (is_arithmetic(op.code) || op.code == Random) return apply(op.code, all(op.operands), dtype);
  if (op.code == Switch) {
    Values yields;
    for (const Region& arm : op.regions) yields.push_back(arm.yields[result]);
    const Range selector = of(op.operands[0], inside);
    return pick(selector, all(yields), dtype);
  }
  if ((op.code == Loop || op.code == Call) && copy(op, inside))
    return (origins_.at(scalar).in_stage ? inside : outside_).at(scalar);
  return anything(dtype);
}

Range Bounds::pick(const Range& selector, const std::vector<Range>& choices, DType dtype) {
  Range chosen = choices.back();
  for (size_t i = choices.size() - 1; i-- > 0;) {
    const Range here = apply(Eq, {selector, exactly(b_.index(i))}, DType::Bool);
    chosen = apply(Select, {here, choices[i], chosen}, dtype);
  }
  return chosen;
}

bool Bounds::copy(const Op& op, Known& inside) {
  Region wrapper{captures(op), {op}, op.results};
  // It will run without its checks and whatever branch it is in, so its trips must be fixed.
  bool plain = true;
  const auto inspect = [&](const Op& inner) {
    if (inner.code == Loop) plain = plain && constants_.contains(inner.operands[0]);
    if (inner.code == Callback) plain = false;
  };
  walk(wrapper, inspect);
  for (const Function* function : functions(wrapper)) walk(function->body, inspect);
  if (!plain || summarize(wrapper).has_tensors) return false;
  Values inputs;
  for (const Value& value : wrapper.args) {
    const Range range = of(value, inside);
    if (!range.is_exact()) return false;
    inputs.push_back(range.low);
  }
  const std::function<void(Region&)> drop_checks = [&](Region& region) {
    std::erase_if(region.ops, [](const Op& inner) { return inner.code == Check; });
    for (Op& inner : region.ops) std::ranges::for_each(inner.regions, drop_checks);
  };
  drop_checks(wrapper);
  const Values results = b_.inline_region(wrapper, inputs);
  for (size_t i = 0; i < results.size(); ++i)
    (origins_.at(op.results[i]).in_stage ? inside : outside_)[op.results[i]] = exactly(results[i]);
  return true;
}

Range Bounds::extent(const Value& tensor, int axis) {
  if (const int32_t fixed = tensor.type().shape[axis]; fixed != kDynamic)
    return exactly(b_.index(fixed));
  if (const Value given = input_(tensor, axis)) return exactly(given);
  const Op& op = *origins_.at(tensor).op;
  if (op.code == Generate)
    return of(op.operands[axis - (op.number != kUnstacked && axis > op.number)]);
  if (op.code == Resample) return extent(op.operands[1 + 3 * axis], 0);
  return {b_.index(0), b_.index(INT32_MAX)};
}

Range Bounds::element(const Value& tensor, const std::vector<Range>& indices) {
  const Type& type = tensor.type();
  if (!origins_.contains(tensor)) {  // a field, such as a box
    if (!type.is_static() || type.bytes() == 0 || !std::ranges::all_of(indices, &Range::is_exact))
      return anything(type.dtype);
    Values position;
    position.reserve(indices.size());
    for (int axis = 0; axis < type.rank(); ++axis) {
      position.push_back(b_.apply(
          Max, {b_.apply(Min, {indices[axis].low, b_.index(type.shape[axis] - 1)}), b_.index(0)}));
    }
    return exactly(b_.load(input_(tensor, -1), position));
  }
  const Op& op = *origins_.at(tensor).op;
  if (op.code != Generate) return anything(type.dtype);
  Known inside;
  for (int axis = 0, next = 0; axis < type.rank(); ++axis) {
    if (axis != op.number) inside[op.body().args[next++]] = indices[axis];
  }
  std::vector<Range> channels;
  for (const Value& yield : op.body().yields) channels.push_back(of(yield, inside));
  return op.number == kUnstacked ? channels[0] : pick(indices[op.number], channels, type.dtype);
}

Range Bounds::apply(Opcode code, const std::vector<Range>& operands, DType dtype) {
  if (std::ranges::all_of(operands, &Range::is_exact)) {
    Values values;
    values.reserve(operands.size());
    for (const Range& operand : operands) values.push_back(operand.low);
    return exactly(b_.emit(code, values, {dtype}));
  }
  if (!has_ranges(dtype) || std::ranges::any_of(operands, [&](const Range& range) {
        return !range.low || !has_ranges(range.low.dtype());
      }))
    return anything(dtype);
  if (code == Abs) return apply(Max, {operands[0], apply(Neg, operands, dtype)}, dtype);
  return is_monotone(code, operands, dtype) ? corners(code, operands, dtype) : anything(dtype);
}

Range Bounds::corners(Opcode code, const std::vector<Range>& operands, DType dtype) {
  // Integers that could wrap are computed in 64 bits, from operands that fit in 32.
  const bool wraps = !is_float(dtype) && !is_float(operands[0].low.dtype()) &&
                     (code == Add || code == Sub || code == Mul || code == Neg || code == Cast);
  Value valid = b_.constant(DType::Bool, 1);
  const auto require = [&](const Range& range, Scalar least, Scalar most) {
    const DType type = range.low.dtype();
    valid = b_.apply(And, {valid, b_.apply(Le, {b_.constant(type, least), range.low})});
    valid = b_.apply(And, {valid, b_.apply(Le, {range.high, b_.constant(type, most)})});
  };
  using FloatLimits = std::numeric_limits<float>;
  const auto require_floats = [&](const Range& range, double least) {
    const DType type = range.low.dtype();
    require(range, from_double(type, least), from_double(type, FloatLimits::max()));
  };
  for (const Range& operand : operands) {
    if (is_float(operand.low.dtype())) require_floats(operand, FloatLimits::lowest());
    if (wraps && code != Cast && dtype == DType::I64) require(operand, INT32_MIN, INT32_MAX);
  }
  if (code == Div) require_floats(operands[1], FloatLimits::min());
  if (code == FloorDiv) require(operands[1], 1, info(dtype).max);

  const DType work = is_float(dtype) || (!wraps && info(dtype).size >= 4) ? dtype : DType::I64;
  Range hull;
  for (size_t corner = 0; corner < size_t{1} << operands.size(); ++corner) {
    Values ends;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Value& end = (corner >> i) & 1 ? operands[i].high : operands[i].low;
      ends.push_back(wraps ? b_.cast(end, DType::I64) : end);
    }
    const Value value = wraps && code == Cast
                            ? ends[0]
                            : b_.cast(b_.emit(code, ends, {wraps ? work : dtype}), work);
    hull = hull.low ? Range{b_.apply(Min, {hull.low, value}), b_.apply(Max, {hull.high, value})}
                    : exactly(value);
  }
  if (wraps && dtype != DType::I64) require(hull, info(dtype).min, info(dtype).max);
  const Range unknown = anything(dtype);
  return {b_.apply(Select, {valid, b_.cast(hull.low, dtype), unknown.low}),
          b_.apply(Select, {valid, b_.cast(hull.high, dtype), unknown.high})};
}

}  // namespace ab::passes
