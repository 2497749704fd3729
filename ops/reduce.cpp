#include "ops/reduce.h"

#include <algorithm>

#include "frontend/control.h"
#include "frontend/float_sum.h"
#include "frontend/subscript.h"
#include "frontend/tensor.h"
#include "ops/array.h"

namespace ab {
namespace {

using Axes = std::vector<int>;
using Combine = Value (*)(const Value&, const Value&);

/// Starts from `start(first element)`, and combines the elements along one axis in order.
Value reduce_axis(const Value& x, int axis, Combine combine,
                  const std::function<Value(const std::function<Value()>& first)>& start) {
  constexpr int64_t kMaxUnrolledTerms = 16;
  const Value length = extent(x, axis);
  const auto element = [&](const Values& point) {
    const auto term = [&](const Value& i) {
      Values source = point;
      source.insert(source.begin() + axis, i);
      return unchecked::load(x, source);
    };
    Value total = start([&] { return term(0); });
    if (length.known_integer().value_or(INT32_MAX) > kMaxUnrolledTerms) {
      return fold(length, {total}, [&](const Value& i, const Values& so_far) {
        return Trip{true, {combine(so_far[0], term(i))}};
      })[0];
    }
    for (int64_t i = 0; i < length.known_integer(); ++i) total = combine(total, term(i));
    return total;
  };
  Values sizes = extents(x);
  sizes.erase(sizes.begin() + axis);
  return sizes.empty() ? element({}) : generate(sizes, element);
}

/// Reduces one axis at a time, from the first.
Value each_axis(Value x, Axes axes, const std::function<Value(const Value&, int)>& reduce) {
  std::ranges::sort(axes);
  for (int i = 0; i < std::ssize(axes); ++i) x = reduce(x, axes[i] - i);
  return x;
}

bool is_whole(const Value& x, const Axes& axes) {
  return x.rank() > 0 && std::ssize(axes) == x.rank();
}

/// In int64, or in the arithmetic dtype of floats.
Value accumulate(const Value& x, const Axes& axes, Combine combine, int identity) {
  const DType dtype = is_float(x.dtype()) ? get_arithmetic_dtype(x.dtype()) : DType::I64;
  const Value terms = x.dtype() == DType::U64 ? cast(x, dtype) : x;
  return each_axis(terms, axes, [&](const Value& rest, int axis) {
    return reduce_axis(rest, axis, combine, [&](const auto&) { return cast(identity, dtype); });
  });
}

Value sum_over(const Value& x, const Axes& axes) {
  if (is_float(x.dtype())) return each_axis(x, axes, sum_floats);
  return is_whole(x, axes) ? sum(x) : accumulate(x, axes, operator+, 0);
}

/// The dtype of NumPy's sum or product of `dtype`.
DType get_total_dtype(DType dtype) {
  return is_float(dtype) ? dtype : info(dtype).kind == 'u' ? DType::U64 : DType::I64;
}

Value count_over(const Value& x, const Axes& axes) {
  Value count = 1;
  for (const int axis : axes) count = count * extent(x, axis);
  return count;
}

Value mean_over(const Value& x, const Axes& axes) {
  const DType dtype = get_arithmetic_dtype(get_fractional_dtype(x.dtype()));
  // The exact sum of 64-bit integers could wrap.
  const bool can_wrap = is_integer(x.dtype()) && info(x.dtype()).size == 8;
  return cast(sum_over(can_wrap ? cast(x, DType::F64) : x, axes), dtype) /
         cast(count_over(x, axes), dtype);
}

template <bool kGreatest>
Value extremum_over(const Value& x, const Axes& axes) {
  if (is_whole(x, axes)) return kGreatest ? amax(x) : amin(x);
  return each_axis(x, axes, [](const Value& rest, int axis) {
    require(extent(rest, axis) > 0, "an extremum of an empty tensor");
    return reduce_axis(rest, axis, kGreatest ? maximum : minimum,
                       [](const auto& first) { return first(); });
  });
}

Value keep_axes(const Value& reduced, const Axes& axes) {
  List subscripts(reduced.rank() + axes.size(), slice({}, {}));
  for (const int axis : axes) subscripts[axis] = {};
  return subscript(reduced, subscripts).value();
}

/// The first position of the extremum, in row-major order over the axes.
template <bool kGreatest>
Value position_over(const Value& x, const Axes& axes) {
  const Value best = keep_axes(extremum_over<kGreatest>(x, axes), axes);
  const Value positions = generate(extents(x), [&](const Values& point) {
    Value offset = cast(0, DType::I32);
    for (const int axis : axes) offset = offset * extent(x, axis) + point[axis];
    const Value own = unchecked::load(x, point);
    return where((own == unchecked::broadcast_load(best, point)) | (own != own), offset, INT32_MAX);
  });
  return cast(extremum_over<false>(positions, axes), DType::I64);
}

Value variance_over(const Value& x, const Axes& axes) {
  const Value deviation = x - keep_axes(mean_over(x, axes), axes);
  return mean_over(deviation * deviation, axes);
}

Value count_nonzero(const Value& x, const Axes& axes) {
  return sum_over(cast(x, DType::Bool), axes);
}

Value matmul(const Value& a, const Value& b) {
  if (a.rank() == 0 || b.rank() == 0) refuse("matmul takes tensors, not scalars");
  const int inner = b.rank() == 1 ? -1 : -2;
  require(extent(a, -1) == extent(b, inner), "the inner extents of matmul do not match");
  const Value left = b.rank() == 1 ? a : subscript(a, {kEllipsis, Object()}).value();
  const Value right =
      a.rank() == 1 || b.rank() <= 2
          ? b
          : subscript(b, {kEllipsis, Object(), slice({}, {}), slice({}, {})}).value();
  const Value terms = left * right;
  return cast(sum_over(terms, {terms.rank() + inner}), terms.dtype());
}

}  // namespace

void register_reductions(Registry& registry) {
  const auto add = [&](const char* name, const std::string& what,
                       Value (*reduce)(const Value&, const Axes&)) {
    registry.add({name,
                  {{"x"}, {"axis", Object()}, {"keepdims", false}},
                  what + ", over all axes or some.",
                  [reduce](const Arguments& a) {
                    const Value x = a[0].value();
                    const Axes axes = find_axes(a[1], x.rank());
                    return a[2].flag() ? keep_axes(reduce(x, axes), axes) : reduce(x, axes);
                  }});
  };
  add("sum", "The sum, as int64, uint64 or the float dtype of x",
      [](const Value& x, const Axes& axes) {
        return cast(sum_over(x, axes), get_total_dtype(x.dtype()));
      });
  add("prod", "The product, as int64, uint64 or the float dtype of x",
      [](const Value& x, const Axes& axes) {
        return cast(accumulate(x, axes, operator*, 1), get_total_dtype(x.dtype()));
      });
  add("mean", "The mean", [](const Value& x, const Axes& axes) {
    return cast(mean_over(x, axes), get_fractional_dtype(x.dtype()));
  });
  add("var", "The variance", [](const Value& x, const Axes& axes) {
    return cast(variance_over(x, axes), get_fractional_dtype(x.dtype()));
  });
  add("std", "The standard deviation", [](const Value& x, const Axes& axes) {
    return cast(sqrt(variance_over(x, axes)), get_fractional_dtype(x.dtype()));
  });
  add("amin", "The least element", extremum_over<false>);
  add("amax", "The greatest element", extremum_over<true>);
  add("argmin", "The position of the least element", position_over<false>);
  add("argmax", "The position of the greatest element", position_over<true>);
  add("count_nonzero", "How many elements are not zero", count_nonzero);
  add("any", "Whether any element is true",
      [](const Value& x, const Axes& axes) { return count_nonzero(x, axes) > 0; });
  add("all", "Whether every element is true",
      [](const Value& x, const Axes& axes) { return count_nonzero(!x, axes) == 0; });
  registry.add({"matmul", {{"a"}, {"b"}}, "The matrix product.", [](const Arguments& a) {
                  return matmul(a[0].value(), a[1].value());
                }});
}

}  // namespace ab
