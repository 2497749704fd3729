#pragma once

#include <functional>
#include <string>

#include "frontend/value.h"

namespace ab {

/// Gives one element of a tensor from its int32 indices. It may use scalar arithmetic, `where`,
/// `fold`, draws, `at_clamped` and `load`.
using ElementFn = std::function<Value(const Values& indices)>;

/// As int32. A negative axis counts from the last.
Value extent(const Value& tensor, int axis);
Values extents(const Value& tensor);

/// A tensor from an index expression. A sample fails if an extent is negative or the tensor has
/// more than 2^30 elements.
Value generate(const Values& extents, const ElementFn& element, Layout layout = Layout::Plain);
/// A vector of these scalars, in the dtype that they promote to.
Value stack(const Values& scalars);
/// A tensor of the static `type` whose row-major elements are `bytes`. It is data, not code: each
/// device stores it once, and its size does not add to the compile time.
Value make_constant(const Type& type, std::string bytes);
/// The extents that the operands broadcast to. Only an extent that tracing knows to be at
/// most 1 stretches; a sample fails if its other extents differ.
Values broadcast_extents(const Values& operands);
Value broadcast_to(const Value& x, const Values& extents);

/// Applies a function of scalars to each element of the broadcast operands.
Value map_elements(const Values& operands, const std::function<Value(const Values&)>& function);

/// Indexes the leading axes, as NumPy does: a negative index counts from the end, and one out of
/// range fails the sample. The indices are the same for the whole sample.
Value at(const Value& tensor, const Values& indices);
/// The nearest element that exists. A sample fails if the tensor is empty.
Value at_clamped(const Value& tensor, const Values& indices);

/// Exact int64 for integers and bools. Floats are added one axis at a time, from the first, as
/// frontend/float_sum.h describes.
Value sum(const Value& tensor);
/// In the tensor's fractional dtype, or float32 for the 16-bit floats.
Value mean(const Value& tensor);
/// A sample fails if the tensor is empty.
Value amin(const Value& tensor);
Value amax(const Value& tensor);
/// Their counts fit a GPU block's shared memory.
inline constexpr int kMaxHistogramChannels = 32;
/// int32[channels, 256] counts of a uint8 tensor whose last axis has a fixed extent.
Value histogram(const Value& tensor);
/// Running int32 sums along the last axis.
Value cumsum(const Value& tensor);

/// For ops that keep their own indices in range. Nothing here is checked when the pipeline runs.
namespace unchecked {

Value load(const Value& tensor, const Values& indices);
/// The element of a scalar or tensor at a point of what it is broadcast to.
Value broadcast_load(const Value& x, const Values& indices);
/// int32[1, bins] counts of the integers in a tensor, which must all be from 0 to `bins` - 1.
Value count_bins(const Value& tensor, int bins);

/// How each output position along one axis mixes `count[o]` inputs from `first[o]` on, by
/// `weights[tap, o]`.
struct Taps {
  Value first, count, weights;
};
Value resample(const Value& image, const Taps& rows, const Taps& columns);

}  // namespace unchecked

/// An image of type `result` from the host function `name`, which the runtime supplies. It takes
/// one field of the source. If it fails, so does the sample, unless the result `may_be_empty`.
Value call_extern(const std::string& name, const Values& fields, const Type& result,
                  bool may_be_empty = false);

}  // namespace ab
