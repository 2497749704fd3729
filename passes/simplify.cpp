#include <algorithm>
#include <bit>
#include <ranges>

#include "passes/passes.h"
#include "passes/value_range.h"

namespace ab::passes {
namespace {

using namespace ir;
using enum Opcode;

/// Whether casting loses nothing.
bool widens(DType from, DType to) {
  if (from == to) return true;
  if (from == DType::U64) return false;
  if (is_float(from)) return is_float(to) && info(from).size < info(to).size;
  if (is_float(to)) return 2 * info(from).size <= info(to).size;
  return info(to).min <= info(from).min && info(from).max <= info(to).max;
}

std::optional<Value> simplify_cast(Builder& b, const Op& op) {
  const DType to = op.result().dtype(), between = op.operands[0].dtype();
  const Op* inner = b.definition(op.operands[0]);
  if (!inner || inner->code != Cast) return std::nullopt;
  const DType from = inner->operands[0].dtype();
  if (is_integer(between) && is_integer(from) && from != DType::U64) {
    const auto [low, high] =
        value_range(inner->operands[0], [&](const Value& x) { return b.definition(x); });
    if (low >= info(between).min && high <= info(between).max)
      return b.cast(inner->operands[0], to);
  }
  if (!widens(from, between)) return std::nullopt;
  // From a float, a cast saturates where one from an integer would wrap.
  if (is_float(between) && !widens(from, to)) return std::nullopt;
  return b.cast(inner->operands[0], to);
}

/// Floats are left alone: signed zeros and NaN break every identity here.
std::optional<Value> simplify_integers(Builder& b, const Op& op) {
  const Value &x = op.operands[0], &y = op.operands[1];
  const auto is = [&](const Value& v, Scalar number) { return b.constant_value(v) == number; };
  if (x == y) {
    if (op.code == Min || op.code == Max || op.code == And || op.code == Or) return x;
    if (op.code == Sub || op.code == Xor) return b.constant(x.dtype(), 0);
    if (is_comparison(op.code)) return b.constant(DType::Bool, op.code == Eq || op.code == Le);
  }
  const Scalar ones = x.dtype() == DType::Bool ? 1 : -1;
  for (const auto& [kept, other] : {std::pair(x, y), std::pair(y, x)}) {
    if ((op.code == Add || op.code == Or || op.code == Xor) && is(other, 0)) return kept;
    if ((op.code == Mul && is(other, 1)) || (op.code == And && is(other, ones))) return kept;
    if ((op.code == Mul || op.code == And) && is(other, 0)) return other;
  }
  if ((op.code == Sub || op.code == Shl || op.code == Shr) && is(y, 0)) return x;
  if (const Scalar divisor = b.constant_value(y).value_or(0);
      divisor > 0 && std::has_single_bit<uint64_t>(divisor)) {
    if (op.code == Mod) return b.apply(And, {x, b.constant(x.dtype(), divisor - 1)});
    if (op.code == FloorDiv)
      return divisor == 1
                 ? x
                 : b.apply(Shr, {x, b.constant(x.dtype(), std::countr_zero<uint64_t>(divisor))});
  }
  return std::nullopt;
}

/// The offset, if `index` is `position` plus something defined outside the body.
std::optional<Value> translation(Builder& b, const Region& body, const Value& index,
                                 const Value& position) {
  if (index == position) return b.index(0);
  for (const Op& op : body.ops) {
    if (op.code != Add || op.result() != index) continue;
    for (const int side : {0, 1}) {
      if (op.operands[side] == position && b.in_scope(op.operands[1 - side]))
        return op.operands[1 - side];
    }
  }
  return std::nullopt;
}

/// Resampling a crop is resampling its source with shifted taps.
std::optional<Value> resample_source(Builder& b, const Op& op) {
  const Op* crop = b.definition(op.operands[0]);
  if (!crop || crop->code != Generate || crop->number != kUnstacked) return std::nullopt;
  const Region& body = crop->body();
  if (body.ops.empty()) return std::nullopt;
  const Op& load = body.ops.back();
  if (load.code != Load || load.results != body.yields || load.operands.size() != 4 ||
      load.operands[3] != body.args[2] ||
      load.operands[0].type().shape[2] != op.result().type().shape[2]) {
    return std::nullopt;
  }
  Values operands = op.operands;
  operands[0] = load.operands[0];
  for (const int axis : {0, 1}) {
    const std::optional<Value> offset =
        translation(b, body, load.operands[1 + axis], body.args[axis]);
    if (!offset) return std::nullopt;
    const Value first = operands[1 + 3 * axis];
    operands[1 + 3 * axis] = b.generate(
        {b.extent(first, 0)}, Layout::Plain, kUnstacked,
        [&](const Values& i) { return Values{b.apply(Add, {b.load(first, i), *offset})}; });
  }
  return b.emit(Resample, operands, op.result().type());
}

std::optional<Values> simplify_switch(Builder& b, const Op& op) {
  if (const std::optional<Scalar> arm = b.constant_value(op.operands[0])) {
    return b.inline_region(op.regions[std::min<size_t>(*arm, op.regions.size() - 1)]);
  }
  // A result that every arm takes from outside need not pass through the switch.
  const Values& first = op.regions[0].yields;
  std::vector<size_t> passing;
  for (size_t i = 0; i < first.size(); ++i) {
    const auto same = [&](const Region& arm) { return arm.yields[i] == first[i]; };
    if (!b.in_scope(first[i]) || !std::ranges::all_of(op.regions, same)) passing.push_back(i);
  }
  if (passing.size() == first.size()) return std::nullopt;
  const auto keep_passing = [&](Values& values) {
    Values kept;
    for (const size_t i : passing) kept.push_back(values[i]);
    values = kept;
  };
  Op narrower = op;
  keep_passing(narrower.results);
  for (Region& arm : narrower.regions) keep_passing(arm.yields);
  Values results = first;
  const Values passed = b.emit(std::move(narrower));
  for (const auto [index, value] : std::views::zip(passing, passed)) results[index] = value;
  return results;
}

std::optional<Value> simplify_value(Builder& b, const Op& op) {
  const Values& in = op.operands;
  if (op.code == Cast) return simplify_cast(b, op);
  if (op.code == Resample) return resample_source(b, op);
  if (op.code == Select && in[1] == in[2]) return in[1];
  if (is_arithmetic(op.code) && in.size() == 2 && !is_float(in[0].dtype()))
    return simplify_integers(b, op);
  return std::nullopt;
}

}  // namespace

Program simplify(const Program& program) {
  return rewrite(program, [](Builder& b, const Op& op) -> std::optional<Values> {
    if (op.code == Switch) return simplify_switch(b, op);
    if (op.code == Check && b.constant_value(op.operands[0]) == 1) return Values{};
    const std::optional<Value> value = simplify_value(b, op);
    return value ? std::optional(Values{*value}) : std::nullopt;
  });
}

}  // namespace ab::passes
