#include "frontend/tensor.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "frontend/control.h"
#include "frontend/float_sum.h"
#include "frontend/tracer.h"

namespace ab {
namespace {

using ir::Opcode;

ir::Builder& builder() { return Tracer::current().builder; }

void refuse_in_elements() {
  if (builder().in_elements())
    refuse("a whole tensor cannot be computed for each element of another");
}

void require_tensor(const Value& value, std::string_view op) {
  refuse_in_elements();
  if (value.rank() == 0) refuse(std::format("{} takes a tensor, not a scalar", op));
}

void require_integer(const Value& value, std::string_view what) {
  if (value.rank() != 0 || !is_integer(value.dtype())) {
    refuse(std::format("{} must be an integer, not {}", what, describe(value.type())));
  }
}

/// Whether an extent is 1, or is known to be at most 1, as that of `x[:1]` is.
bool stretches(const Value& size) {
  if (size.known()) return size.known() == 1;
  const ir::Op* op = builder().definition(size.ssa());
  return op && op->code == Opcode::Min && builder().constant_value(op->operands[1]) == 1;
}

void require_match(const Value& size, const Value& own, const Type& type) {
  if (size.is_same(own) || own.known() == 1) return;
  require(stretches(own) ? (own == 1) | (size == own) : size == own,
          std::format("the extents of {} do not match the other operand's", describe(type)));
}

/// Whether these extents, in any order, are those of a tensor that a size among them was read from.
bool of_existing_tensor(const ir::Values& sizes) {
  const ir::ValueMap<ir::Value>& measured = Tracer::current().measured;
  return std::ranges::any_of(sizes, [&](const ir::Value& size) {
    return measured.contains(size) && builder().in_scope(measured.at(size)) &&
           std::ranges::is_permutation(sizes, ssa(extents(Value(measured.at(size)))));
  });
}

ir::Values checked_extents(const Values& sizes) {
  refuse_in_elements();
  if (sizes.empty() || sizes.size() > kMaxRank) {
    refuse(std::format("a tensor has 1 to {} axes, not {}", kMaxRank, sizes.size()));
  }
  for (const Value& size : sizes) require_integer(size, "an extent");
  ir::Values result;
  for (const Value& size : sizes) result.push_back(cast(size, DType::I32).ssa());
  if (!of_existing_tensor(result)) {
    Value valid = true, elements = cast(1, DType::I64);
    for (const Value& size : sizes) {
      valid = valid & (size >= 0) & (size <= kMaxElements);
      elements = minimum(elements * size, kMaxElements + 1);
    }
    require(valid & (elements <= kMaxElements),
            "a tensor has a negative extent or more than 2^30 elements");
  }
  return result;
}

/// Traces the body of a stage, with its indices counting for draws.
std::function<ir::Values(const ir::Values&)> body_of(std::function<Values(const Values&)> element) {
  return [element = std::move(element)](const ir::Values& indices) {
    const Repeated repeated(indices);
    const Values yields = element(traced(indices));
    if (yields[0].rank() != 0) refuse("an element of a tensor must be a scalar");
    return ssa(yields);
  };
}

/// Reduces `key` of each element, which must be int32 or int64.
Value reduce(Opcode code, const Value& tensor, const std::function<Value(const Value&)>& key) {
  const auto element = [&](const Values& i) { return Values{key(unchecked::load(tensor, i))}; };
  return Value(
      builder().stage(code, ssa(extents(tensor)), 0, body_of(element), [&](const auto& yields) {
        return Type{code == Opcode::ReduceSum ? DType::I64 : yields[0].dtype()};
      }));
}

Value widen(const Value& x) { return cast(x, get_arithmetic_dtype(x.dtype())); }

void require_elements(const Value& tensor, std::string_view op) {
  for (const Value& size : extents(tensor))
    require(size > 0, std::format("{} of an empty tensor", op));
}

Value extremum(Opcode code, const Value& tensor, std::string_view op) {
  require_tensor(tensor, op);
  require_elements(tensor, op);
  if (is_half(tensor.dtype()))
    return cast(extremum(code, cast(tensor, DType::F32), op), tensor.dtype());
  const DType dtype = tensor.dtype();
  if (dtype == DType::U64) {
    const auto flip_sign = [](const Value& x) { return cast(x, DType::I64) ^ INT64_MIN; };
    return cast(flip_sign(reduce(code, tensor, flip_sign)), dtype);
  }
  if (!is_float(dtype)) return cast(reduce(code, tensor, widen), dtype);
  // Flipping the magnitude bits of negative floats makes them order as integers. NaN wins.
  const DType key_dtype = dtype == DType::F64 ? DType::I64 : DType::I32;
  const DTypeInfo& key = info(key_dtype);
  const auto flip = [&](const Value& bits) {
    return bits ^ ((bits >> (8 * key.size - 1)) & key.max);
  };
  const Value winner = reduce(code, tensor, [&](const Value& x) {
    return where(x != x, code == Opcode::ReduceMax ? key.max : key.min,
                 flip(bitcast(x, key_dtype)));
  });
  return bitcast(flip(winner), dtype);
}

Values concatenate(Values first, const Values& second) {
  first.append_range(second);
  return first;
}

/// Drops `taken` leading axes, giving each remaining element from its indices.
Value generate_rest(const Value& tensor, size_t taken, const ElementFn& element) {
  const Values sizes = extents(tensor);
  if (taken == sizes.size()) return element({});
  return generate(Values(sizes.begin() + taken, sizes.end()), element);
}

}  // namespace

Value extent(const Value& tensor, int axis) {
  if (axis < -tensor.rank() || axis >= tensor.rank()) {
    refuse(std::format("{} has no axis {}", describe(tensor.type()), axis));
  }
  const ir::Value size = builder().extent(tensor.ssa(), axis < 0 ? axis + tensor.rank() : axis);
  Tracer::current().measured[size] = tensor.ssa();
  return Value(size);
}

Values extents(const Value& tensor) {
  Values sizes;
  for (int axis = 0; axis < tensor.rank(); ++axis) sizes.push_back(extent(tensor, axis));
  return sizes;
}

Value generate(const Values& extents, const ElementFn& element, Layout layout) {
  if (layout != Layout::Plain && extents.size() != 3 && extents.size() != 4)
    refuse("an image has three axes, and a batch of them four");
  return Value(builder().generate(checked_extents(extents), layout, ir::kUnstacked,
                                  body_of([&](const Values& i) { return Values{element(i)}; })));
}

Value stack(const Values& scalars) {
  refuse_in_elements();
  if (scalars.empty()) refuse("a vector needs at least one element");
  for (const Value& x : scalars) {
    if (x.rank() != 0) refuse(std::format("a vector holds scalars, not {}", describe(x.type())));
  }
  const DType dtype = promote(scalars);
  Values elements;
  for (const Value& x : scalars) elements.push_back(convert(x, dtype));
  // A short vector stays in the code, where fusion turns its elements into immediates.
  constexpr int kMaxInlineElements = 64;
  const auto is_known = [](const Value& x) { return x.known().has_value(); };
  if (elements.size() > kMaxInlineElements && std::ranges::all_of(elements, is_known)) {
    const Type type{dtype, {static_cast<int32_t>(elements.size())}};
    std::string bytes(type.bytes(), '\0');
    for (const auto [index, x] : std::views::enumerate(elements))
      ir::write_scalar(dtype, bytes.data(), index, *x.known());
    return make_constant(type, std::move(bytes));
  }
  return Value(
      builder().generate({}, Layout::Plain, 0, [&](const auto&) { return ssa(elements); }));
}

Value make_constant(const Type& type, std::string bytes) {
  const double elements = std::ranges::fold_left(type.shape, 1.0, std::multiplies());
  if (type.is_scalar() || type.rank() > kMaxRank || std::ranges::min(type.shape) < 0 ||
      elements > kMaxElements)
    refuse(std::format(
        "a constant has 1 to {} axes of fixed extent and up to 2^30 elements, unlike {}", kMaxRank,
        describe(type)));
  if (std::ssize(bytes) != type.bytes()) {
    refuse(std::format("a constant of type {} takes {} bytes, not {}", describe(type), type.bytes(),
                       bytes.size()));
  }
  if (type.dtype == DType::Bool) std::ranges::replace_if(bytes, std::identity(), 1);
  return Value(
      builder().constant_tensor(type, std::make_shared<const std::string>(std::move(bytes))));
}

Values broadcast_extents(const Values& operands) {
  Values sizes;
  for (const Value& x : operands) {
    const Type type = x.type();
    if (type.rank() > std::ssize(sizes)) sizes.insert(sizes.begin(), type.rank() - sizes.size(), 1);
    for (int axis = 0; axis < type.rank(); ++axis) {
      Value& size = sizes[sizes.size() - type.rank() + axis];
      const Value own = extent(x, axis);
      if (size.known() == 1 || own.known() == 1) {
        if (size.known() == 1) size = own;
      } else if (stretches(size) && stretches(own)) {
        size = minimum(minimum(size, own), 1);
      } else {
        stretches(size) ? require_match(own, size, type) : require_match(size, own, type);
        if (stretches(size) || own.known()) size = own;
      }
    }
  }
  return sizes;
}

Value broadcast_to(const Value& x, const Values& sizes) {
  const Type type = x.type();
  const int added = static_cast<int>(sizes.size()) - type.rank();
  if (added < 0) refuse(std::format("{} has more than {} axes", describe(type), sizes.size()));
  if (sizes.empty()) return x;
  for (int axis = 0; axis < type.rank(); ++axis) {
    require_match(sizes[added + axis], extent(x, axis), type);
  }
  return generate(
      sizes, [&](const Values& i) { return unchecked::broadcast_load(x, i); },
      added == 0 ? type.layout : Layout::Plain);
}

Value map_elements(const Values& operands, const std::function<Value(const Values&)>& function) {
  const Values sizes = broadcast_extents(operands);
  if (sizes.empty()) return function(operands);
  Layout layout = Layout::Plain;
  for (const Value& x : operands) {
    const Layout own = x.type().layout;
    if (own == Layout::Plain || x.rank() != std::ssize(sizes)) continue;
    if (layout != Layout::Plain && layout != own) refuse("one operand is HWC and another CHW");
    layout = own;
  }
  const auto element = [&](const Values& indices) {
    Values elements;
    for (const Value& x : operands) elements.push_back(unchecked::broadcast_load(x, indices));
    return function(elements);
  };
  return generate(sizes, element, layout);
}

Value at(const Value& tensor, const Values& indices) {
  if (std::ssize(indices) > tensor.rank()) {
    refuse(std::format("too many indices for {}", describe(tensor.type())));
  }
  Values wrapped;
  for (const Value& given : indices) {
    require_integer(given, "an index");
    const Value size = extent(tensor, static_cast<int>(wrapped.size()));
    const Value index = cast(given, DType::I64);
    check_here((index >= -size) & (index < size), "an index is out of range");
    wrapped.push_back(where(index < 0, index + size, index));
  }
  return generate_rest(tensor, wrapped.size(), [&](const Values& rest) {
    return unchecked::load(tensor, concatenate(wrapped, rest));
  });
}

Value at_clamped(const Value& tensor, const Values& indices) {
  require_elements(tensor, "an element");
  Values clamped;
  for (const Value& index : indices) {
    require_integer(index, "an index");
    const Value last = extent(tensor, static_cast<int>(clamped.size())) - 1;
    clamped.push_back(clip(index.dtype() == DType::U64
                               ? cast(minimum(index, INT32_MAX), DType::I32)
                               : cast(index, promote(Value(index.ssa()), last)),
                           0, last));
  }
  return unchecked::load(tensor, clamped);
}

Value sum(const Value& tensor) {
  require_tensor(tensor, "sum");
  if (!is_float(tensor.dtype())) return reduce(Opcode::ReduceSum, tensor, widen);
  const Value partial = sum_floats(tensor, 0);
  return partial.rank() == 0 ? partial : sum(partial);
}

Value mean(const Value& tensor) {
  require_tensor(tensor, "mean");
  const DType dtype = get_arithmetic_dtype(get_fractional_dtype(tensor.dtype()));
  Value count = 1;
  for (const Value& size : extents(tensor)) count = count * size;
  // The exact sum of 64-bit integers could wrap.
  const bool can_wrap = is_integer(tensor.dtype()) && info(tensor.dtype()).size == 8;
  return cast(sum(can_wrap ? cast(tensor, DType::F64) : tensor), dtype) / cast(count, dtype);
}

Value amin(const Value& tensor) { return extremum(Opcode::ReduceMin, tensor, "amin"); }

Value amax(const Value& tensor) { return extremum(Opcode::ReduceMax, tensor, "amax"); }

Value histogram(const Value& tensor) {
  require_tensor(tensor, "histogram");
  const int32_t channels = tensor.type().shape.back();
  if (tensor.dtype() != DType::U8 || channels < 1 || channels > kMaxHistogramChannels) {
    refuse(std::format("a histogram takes uint8 with 1 to {} channels last, not {}",
                       kMaxHistogramChannels, describe(tensor.type())));
  }
  Values domain = extents(tensor);
  domain.pop_back();
  const auto bins = [&](const Values& indices) {
    Values result;
    for (int c = 0; c < channels; ++c) {
      result.push_back(widen(unchecked::load(tensor, concatenate(indices, {c}))));
    }
    return result;
  };
  return Value(builder().stage(Opcode::Histogram, ssa(domain), 256, body_of(bins),
                               [&](const auto&) { return Type{DType::I32, {channels, 256}}; }));
}

Value unchecked::count_bins(const Value& tensor, int bins) {
  const auto bin = [&](const Values& i) { return Values{cast(load(tensor, i), DType::I32)}; };
  return Value(builder().stage(Opcode::Histogram, ssa(extents(tensor)), bins, body_of(bin),
                               [&](const auto&) { return Type{DType::I32, {1, bins}}; }));
}

Value cumsum(const Value& tensor) {
  require_tensor(tensor, "cumsum");
  if (tensor.dtype() != DType::I32) refuse("cumsum takes int32, not " + describe(tensor.type()));
  return Value(builder().emit(Opcode::Scan, {tensor.ssa()}, tensor.type()));
}

Value unchecked::load(const Value& tensor, const Values& indices) {
  if (tensor.rank() == 0 || std::ssize(indices) != tensor.rank()) {
    refuse(std::format("{} indices for {}", indices.size(), describe(tensor.type())));
  }
  ir::Values narrow;
  for (const Value& index : indices) narrow.push_back(cast(index, DType::I32).ssa());
  return Value(builder().load(tensor.ssa(), narrow));
}

Value unchecked::broadcast_load(const Value& x, const Values& indices) {
  Values own(indices.end() - x.rank(), indices.end());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (stretches(extent(x, axis))) own[axis] = 0;
  }
  return x.rank() == 0 ? x : load(x, own);
}

Value unchecked::resample(const Value& image, const Taps& rows, const Taps& columns) {
  const Values sizes{extent(rows.first, 0), extent(columns.first, 0), extent(image, 2)};
  checked_extents(sizes);
  Type type = image.type();
  for (const int axis : {0, 1}) type.shape[axis] = sizes[axis].known_integer().value_or(kDynamic);
  const Values operands{image,         rows.first,    rows.count,     rows.weights,
                        columns.first, columns.count, columns.weights};
  return Value(builder().emit(Opcode::Resample, ssa(operands), type));
}

Value call_extern(const std::string& name, const Values& fields, const Type& result,
                  bool may_be_empty) {
  refuse_in_elements();
  return Value(builder().emit({Opcode::Extern,
                               ssa(fields),
                               {ir::Value(result)},
                               may_be_empty ? ir::kMayBeEmpty : 0,
                               name})[0]);
}

}  // namespace ab
