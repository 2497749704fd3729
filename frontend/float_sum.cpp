#include "frontend/float_sum.h"

#include "frontend/control.h"
#include "frontend/promotion.h"
#include "frontend/tensor.h"

namespace ab {
namespace {

/// Up to this many terms are added in order and without compensation, as NumPy adds short axes.
constexpr int kMaxPlainTerms = 16;
/// An axis longer than this is split into partial sums. Only along the last axis are those the
/// sole source of neighbouring SIMD lanes.
constexpr int kMaxUnsplitLength = 1024;
constexpr int kMaxUnsplitLastLength = 128;
/// The number of partial sums is a multiple of the widest vector's lanes.
constexpr int kPartialSumAlignment = 16;

Value add_terms(const Value& count, DType dtype, const std::function<Value(const Value&)>& term) {
  const Value zero = cast(0, dtype);
  if (count.known_integer().value_or(INT32_MAX) <= kMaxPlainTerms) {
    Value total = zero;
    for (int index = 0; index < count.known_integer(); ++index) total = total + term(index);
    return total;
  }
  // Knuth's two-sum gives the exact rounding error of each addition.
  const Values sums = fold(count, {zero, zero}, [&](const Value& index, const Values& carried) {
    const Value addend = term(index);
    const Value total = carried[0] + addend;
    const Value added = total - carried[0];
    const Value error = (carried[0] - (total - added)) + (addend - added);
    return Trip{true, {total, carried[1] + error}};
  });
  // The error is NaN once the total is infinite.
  return where((count > kMaxPlainTerms) & (sums[1] == sums[1]), sums[0] + sums[1], sums[0]);
}

/// Replaces `axis` with `count` partial sums. Sum j takes the elements j, j + count, and so on.
Value compute_partial_sums(const Value& tensor, int axis, const Value& count) {
  const Value length = extent(tensor, axis);
  const Value term_count = floor_div(length + count - 1, count);
  Values sizes = extents(tensor);
  sizes[axis] = count;
  return generate(sizes, [&](const Values& point) {
    return add_terms(term_count, get_arithmetic_dtype(tensor.dtype()), [&](const Value& term) {
      const Value index = point[axis] + term * count;
      Values source = point;
      source[axis] = minimum(index, length - 1);
      return where(index < length, unchecked::load(tensor, source), 0);
    });
  });
}

Value sum_in_order(const Value& tensor, int axis) {
  const DType dtype = get_arithmetic_dtype(tensor.dtype());
  const auto sum_at = [&](const Values& point) {
    return add_terms(extent(tensor, axis), dtype, [&](const Value& index) {
      Values source = point;
      source.insert(source.begin() + axis, index);
      return unchecked::load(tensor, source);
    });
  };
  Values sizes = extents(tensor);
  sizes.erase(sizes.begin() + axis);
  return sizes.empty() ? sum_at({}) : generate(sizes, sum_at);
}

}  // namespace

Value sum_floats(const Value& tensor, int axis) {
  const Value length = extent(tensor, axis);
  const Value root = cast(sqrt(cast(length, DType::F32)), DType::I32);
  const int max_length = axis == tensor.rank() - 1 ? kMaxUnsplitLastLength : kMaxUnsplitLength;
  const Value count =
      where(length > max_length, (root + kPartialSumAlignment - 1) & -kPartialSumAlignment, 1);
  // One partial sum has the same bits as no split, so fixed and per-sample extents agree.
  if (count.known_integer() == 1) return sum_in_order(tensor, axis);
  return sum_in_order(compute_partial_sums(tensor, axis, count), axis);
}

}  // namespace ab
