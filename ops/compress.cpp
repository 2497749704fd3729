#include "ops/compress.h"

#include <format>

#include "frontend/control.h"
#include "frontend/tensor.h"

namespace ab {
namespace {

using unchecked::load;

/// The positions of the non-zero elements. Each is found by bisecting their running count, so every
/// position is computed by itself.
Value kept_rows(const Value& condition) {
  constexpr int kMostHalvings = 31;
  const Value kept = cast(cast(condition, DType::Bool), DType::I32), so_far = cumsum(kept);
  return generate({sum(kept)}, [&](const Values& i) {
    const Values whole{cast(0, DType::I32), extent(condition, 0) - 1};
    return fold(kMostHalvings, whole, [&](const Value&, const Values& range) {
      const Value middle = (range[0] + range[1]) >> 1;
      const Value reached = load(so_far, {middle}) > i[0];
      const Value low = where(reached, range[0], middle + 1);
      const Value high = where(reached, middle, range[1]);
      return Trip{low < high, {low, high}};
    })[0];
  });
}

}  // namespace

Value compress(const Value& condition, const Value& x) {
  if (condition.rank() != 1 || x.rank() == 0) {
    refuse(std::format("compress takes a vector and a tensor, not {} and {}",
                       describe(condition.type()), describe(x.type())));
  }
  require(extent(condition, 0) == extent(x, 0),
          "a condition that selects rows must have an element for each row");
  const Value rows = kept_rows(condition);
  Values sizes = extents(x);
  sizes[0] = extent(rows, 0);
  const auto element = [&](Values indices) {
    indices[0] = load(rows, {indices[0]});
    return load(x, indices);
  };
  return generate(sizes, element, x.type().layout);
}

void register_compress(Registry& registry) {
  registry.add({"compress",
                {{"condition"}, {"x"}},
                "The rows of x at which a vector with an element for each row is true.",
                [](const Arguments& a) { return compress(a[0].value(), a[1].value()); }});
}

}  // namespace ab
