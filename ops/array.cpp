#include "ops/array.h"

#include <algorithm>
#include <format>
#include <numeric>
#include <ranges>

#include "frontend/control.h"
#include "frontend/subscript.h"
#include "frontend/tensor.h"
#include "ops/compress.h"

namespace ab {
namespace {

using unchecked::load;

Value maybe_cast(const Value& x, const Argument& dtype) {
  return dtype.object.is_none() ? Value(x.ssa()) : cast(x, dtype.dtype());
}

int64_t known_number(const Object& object, std::string_view what) {
  const std::optional<int64_t> known = object.scalar(what).known_integer();
  if (!known) object.mismatch(what, "an integer that is the same for every sample");
  return *known;
}

Value product(const Values& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), cast(1, DType::I64), std::multiplies());
}

/// Like `generate`, but gives a scalar where there are no axes.
Value make(const Values& sizes, const ElementFn& element, Layout layout = Layout::Plain) {
  return sizes.empty() ? element({}) : generate(sizes, element, layout);
}

/// Nested lists are stacked.
Value as_array(const Object& object) {
  if (!object.get<List>()) return object.value("what makes an array");
  Values rows;
  for (const Object& item : object.list()) rows.emplace_back(as_array(item).ssa());
  return rows.empty() ? broadcast_to(0.0, {0}) : stack(rows, 0);
}

Values arrays(const Argument& list) {
  Values all;
  for (const Object& item : list.object.list(list.what)) all.push_back(as_array(item));
  if (all.empty()) refuse(list.what + " is empty");
  return all;
}

Value expand_dims(const Value& x, int64_t axis) {
  List subscripts(find_axis(axis, x.rank() + 1), slice({}, {}));
  subscripts.emplace_back();
  return subscript(x, subscripts).value();
}

Value squeeze(const Value& x, const Argument& axes) {
  List subscripts(x.rank(), slice({}, {}));
  for (const int axis : find_axes(axes, x.rank())) {
    if (axes.object.is_none() && x.type().shape[axis] == kDynamic)
      refuse("squeeze needs 'axis' where extents differ by sample");
    if (axes.object.is_none() && x.type().shape[axis] != 1) continue;
    require(extent(x, axis) == 1, "squeeze takes only axes whose extent is 1");
    subscripts[axis] = 0;
  }
  return subscript(x, subscripts).value();
}

Value flip(const Value& x, const std::vector<int>& axes) {
  List subscripts(x.rank(), slice({}, {}));
  for (const int axis : axes) subscripts[axis] = slice({}, {}, -1);
  return subscript(x, subscripts).value();
}

Value roll(const Value& x, const Values& shifts, const Argument& axis) {
  if (axis.object.is_none() && x.rank() > 1)
    return reshape(roll(reshape(x, {-1}), shifts, axis), extents(x));
  const std::vector<int> axes = find_axes(axis, x.rank());
  if (shifts.size() != 1 && shifts.size() != axes.size())
    refuse("roll takes one shift, or one an axis");
  const auto element = [&](Values point) {
    for (size_t i = 0; i < axes.size(); ++i) {
      const Value size = extent(x, axes[i]);
      const Value from =
          point[axes[i]] - cast(cast(shifts[i % shifts.size()], DType::I64) % size, DType::I32);
      point[axes[i]] = where(from < 0, from + size, from);
    }
    return load(x, point);
  };
  return generate(extents(x), element, x.type().layout);
}

Value arange(const Value& start, const Value& stop, const Value& step) {
  require(step != 0, "the step of arange must not be 0");
  const bool has_floats =
      is_float(start.dtype()) || is_float(stop.dtype()) || is_float(step.dtype());
  const DType dtype = has_floats ? get_arithmetic_dtype(promote({start, stop, step})) : DType::I64;
  const Value first = cast(start, dtype), stride = cast(step, dtype);
  const Value span = cast(stop, dtype) - first;
  const Value count = has_floats ? -floor(-span / stride) : -floor_div(-span, stride);
  return generate({maximum(cast(count, DType::I64), 0)},
                  [&](const Values& i) { return first + cast(i[0], dtype) * stride; });
}

/// x[mask]
Value masked(const Value& x, const Value& mask) {
  if (mask.rank() > x.rank()) refuse("too many indices for " + describe(x.type()));
  if (mask.rank() == 1) return compress(mask, x);
  Values sizes = extents(x);
  for (int axis = 0; axis < mask.rank(); ++axis)
    require(extent(mask, axis) == sizes[axis], "the extents of a mask do not match the tensor's");
  sizes.erase(sizes.begin(), sizes.begin() + mask.rank() - 1);
  sizes[0] = product(extents(mask));
  return compress(reshape(mask, {sizes[0]}), reshape(x, sizes));
}

/// What `x op= y` leaves in x, given `x op y`.
Value in_place(const Value& x, const Value& result) {
  if (x.rank() == 0) return result;
  if (is_float(result.dtype()) != is_float(x.dtype()) ||
      (x.dtype() == DType::Bool && is_integer(result.dtype()))) {
    refuse(std::format("{} cannot take {} in place\n  help: write x = x + y for x += y",
                       describe(x.type()), info(result.dtype()).name));
  }
  return cast(broadcast_to(result, extents(x)), x.dtype());
}

void register_descriptions(Registry& registry) {
  const Parameter x{"x"};
  registry.add({"shape", {x}, "The list of a tensor's extents.", [](const Arguments& a) {
                  List sizes;
                  for (const Value& size : extents(a[0].value()))
                    sizes.emplace_back(weak_integer(size));
                  return sizes;
                }});
  registry.add(
      {"ndim", {x}, "The number of axes.", [](const Arguments& a) { return a[0].value().rank(); }});
  registry.add({"size", {x}, "The number of elements.", [](const Arguments& a) {
                  return weak_integer(product(extents(a[0].value())));
                }});
  registry.add({"len",
                {x},
                "The number of items in a list, or of rows in a tensor.",
                [](const Arguments& a) {
                  return a[0].object.get<List>() ? a[0].object.list().size()
                                                 : weak_integer(extent(a[0].value(), 0));
                }});
  registry.add({"dtype", {x}, "The name of the element type.", [](const Arguments& a) {
                  return std::string(info(a[0].value().dtype()).name);
                }});
}

void register_makers(Registry& registry) {
  const Parameter x{"x"}, shape{"shape"}, dtype{"dtype", Object()};
  registry.add({"asarray", {x, dtype}, "A tensor from nested lists.", [](const Arguments& a) {
                  return maybe_cast(as_array(a[0].object), a[1]);
                }});
  registry.add({"astype",
                {x, {"dtype"}},
                "Converts. Integers wrap; floats truncate and saturate.",
                [](const Arguments& a) {
                  const Value whole = a[0].value();
                  if (!a[0].object.get<List>() || whole.type().shape[0] == 0)
                    return cast(whole, a[1].dtype());
                  // Item by item, so that a table is stored in the narrow dtype.
                  Values items = a[0].scalars();
                  for (Value& item : items) item = cast(cast(item, whole.dtype()), a[1].dtype());
                  return stack(items);
                }});
  registry.add({"full",
                {shape, {"fill_value"}, dtype},
                "A tensor filled with one value.",
                [](const Arguments& a) {
                  return broadcast_to(maybe_cast(a[1].value(), a[2]), a[0].scalars());
                }});
  for (const int fill : {0, 1}) {
    const std::string name = fill == 0 ? "zeros" : "ones";
    registry.add({name,
                  {shape, {"dtype", "float32"}},
                  "A tensor of " + name + ".",
                  [fill](const Arguments& a) {
                    return broadcast_to(cast(fill, a[1].dtype()), a[0].scalars());
                  }});
    registry.add({name + "_like",
                  {x, dtype},
                  "A tensor of " + name + " with the extents and dtype of another.",
                  [fill](const Arguments& a) {
                    return map_elements({a[0].value()}, [&](const Values& e) {
                      return maybe_cast(cast(fill, e[0].dtype()), a[1]);
                    });
                  }});
  }
  registry.add({"arange",
                {{"start"}, {"stop", Object()}, {"step", 1}, dtype},
                "Evenly spaced numbers, up to but not including `stop`.",
                [](const Arguments& a) {
                  const bool from_zero = a[1].object.is_none();
                  return maybe_cast(arange(from_zero ? 0 : a[0].scalar(),
                                           a[from_zero ? 0 : 1].scalar(), a[2].scalar()),
                                    a[3]);
                }});
  registry.add({"assign",
                {x, {"index"}, {"value"}},
                "A copy of `x` after `x[index] = value`. `index` is a list of subscripts.",
                [](const Arguments& a) {
                  return assign(a[0].value(), a[1].object.list(a[1].what), as_array(a[2].object));
                }});
  registry.add({"slice",
                {{"start"}, {"stop"}, {"step", Object()}},
                "The subscript `start:stop:step`.",
                [](const Arguments& a) { return slice(a[0].object, a[1].object, a[2].object); }});
  registry.add({"_masked", {x, {"mask"}}, "What `x[mask]` gives.", [](const Arguments& a) {
                  return masked(a[0].value(), a[1].value());
                }});
  registry.add({"_in_place",
                {x, {"result"}},
                "What `x += y` and the like leave in `x`.",
                [](const Arguments& a) { return in_place(a[0].value(), a[1].value()); }});
  registry.add({"_join_lists",
                {{"a"}, {"b"}},
                "What `a + b` gives for Python's lists.",
                [](const Arguments& a) {
                  List all = a[0].object.list(a[0].what);
                  std::ranges::copy(a[1].object.list(a[1].what), std::back_inserter(all));
                  return all;
                }});
  registry.add({"_unwritten",
                {x, {"written"}},
                "Refuses a tensor that may have been written to.",
                [](const Arguments& a) {
                  if (a[1].scalar().known() != 0 && a[0].object.get<Value>() &&
                      a[0].value().rank() > 0) {
                    refuse(
                        "this array was written to in place through another name or view\n"
                        "  help: use the name that was written to, or take a copy() first");
                  }
                  return a[0].object;
                }});
}

}  // namespace

int find_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) refuse(std::format("there is no axis {} among {}", axis, rank));
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

std::vector<int> find_axes(const Argument& axes, int rank) {
  std::vector<int> found(axes.object.is_none() ? rank : 0);
  std::ranges::iota(found, 0);
  for (const Value& given : axes.scalars()) {
    const int axis = find_axis(known_number(given, axes.what), rank);
    if (std::ranges::contains(found, axis)) refuse(axes.what + " names an axis twice");
    found.push_back(axis);
  }
  return found;
}

Value reshape(const Value& x, Values sizes) {
  const Values old = extents(x);
  const auto open = std::ranges::find(sizes, -1, &Value::known_integer);
  if (open != sizes.end()) *open = floor_div(product(old), -product(sizes));
  require(product(sizes) == product(old), "reshape must keep the number of elements");
  return make(sizes, [&](const Values& point) {
    Value offset = cast(0, DType::I32);
    for (const auto& [size, index] : std::views::zip(sizes, point))
      offset = offset * cast(size, DType::I32) + index;
    Values source = old;
    for (size_t axis = old.size(); axis-- > 0; offset = floor_div(offset, old[axis]))
      source[axis] = axis == 0 ? offset : offset % old[axis];
    return old.empty() ? x : load(x, source);
  });
}

Value transpose(const Value& x, const std::vector<int>& axes) {
  if (std::ssize(axes) != x.rank()) refuse("transpose takes each axis once");
  if (std::ranges::is_sorted(axes)) return x;
  Values sizes;
  for (const int axis : axes) sizes.push_back(extent(x, axis));
  const Layout from = x.type().layout;
  const int channels = from == Layout::HWC ? 2 : 0;
  const Layout layout = from == Layout::Plain || axes[1] == channels ? Layout::Plain
                        : axes[0] == channels                        ? Layout::CHW
                                                                     : Layout::HWC;
  const auto element = [&](const Values& point) {
    Values source = point;
    for (const auto& [axis, index] : std::views::zip(axes, point)) source[axis] = index;
    return load(x, source);
  };
  return generate(sizes, element, layout);
}

Value concatenate(const Values& tensors, int axis) {
  Values sizes = extents(tensors[0]), starts;
  axis = find_axis(axis, tensors[0].rank());
  Value total = cast(0, DType::I64);
  for (const Value& x : tensors) {
    if (x.rank() != std::ssize(sizes))
      refuse("tensors that are joined must have the same number of axes");
    for (int other = 0; other < x.rank(); ++other) {
      if (other != axis)
        require(extent(x, other) == sizes[other],
                "the extents of tensors that are joined do not match");
    }
    starts.push_back(cast(total, DType::I32));
    total = total + extent(x, axis);
  }
  sizes[axis] = total;
  const DType dtype = promote(tensors);
  const auto element = [&](const Values& point) {
    Value chosen = cast(0, dtype);
    for (size_t i = 0; i < tensors.size(); ++i) {
      const Value length = extent(tensors[i], axis), own = point[axis] - starts[i];
      const auto read = [&] {
        Values source = point;
        source[axis] = clip(own, 0, length - 1);
        return cast(load(tensors[i], source), dtype);
      };
      // A fold of no trips keeps an empty tensor from being read.
      const Value candidate =
          length.known_integer() > 0
              ? read()
              : fold(minimum(length, 1), {chosen},
                     [&](const Value&, const Values&) { return Trip{true, {read()}}; })[0];
      chosen = where(own >= 0, candidate, chosen);
    }
    return chosen;
  };
  return generate(sizes, element, tensors[0].type().layout);
}

Value stack(const Values& tensors, int axis) {
  if (tensors[0].rank() == 0) return find_axis(axis, 1), stack(tensors);
  Values widened;
  for (const Value& x : tensors) widened.push_back(expand_dims(x, axis));
  return concatenate(widened, axis);
}

void register_array(Registry& registry) {
  register_descriptions(registry);
  register_makers(registry);
  const Parameter x{"x"}, axes{"axis", Object()}, first{"axis", 0};
  const auto axis_of = [](const Argument& a) {
    return std::clamp<int64_t>(known_number(a.object, a.what), -99, 99);
  };
  registry.add({"reshape",
                {x, {"shape"}},
                "The same elements with other extents; one may be -1.",
                [](const Arguments& a) { return reshape(a[0].value(), a[1].scalars()); }});
  registry.add({"broadcast_to",
                {x, {"shape"}},
                "Repeats along new axes and axes of extent 1.",
                [](const Arguments& a) { return broadcast_to(a[0].value(), a[1].scalars()); }});
  registry.add({"transpose",
                {x, {"axes", Object()}},
                "Reorders the axes, or reverses them.",
                [](const Arguments& a) {
                  std::vector<int> order = find_axes(a[1], a[0].value().rank());
                  if (a[1].object.is_none()) std::ranges::reverse(order);
                  return transpose(a[0].value(), order);
                }});
  registry.add({"expand_dims", {x, {"axis"}}, "Adds an axis of extent 1.", [=](const Arguments& a) {
                  return expand_dims(a[0].value(), axis_of(a[1]));
                }});
  registry.add({"squeeze", {x, axes}, "Removes axes of extent 1.", [](const Arguments& a) {
                  return squeeze(a[0].value(), a[1]);
                }});
  registry.add({"flip", {x, axes}, "Reverses along axes.", [](const Arguments& a) {
                  return flip(a[0].value(), find_axes(a[1], a[0].value().rank()));
                }});
  registry.add({"roll",
                {x, {"shift"}, axes},
                "Shifts along axes; what leaves one end enters the other.",
                [](const Arguments& a) { return roll(a[0].value(), a[1].scalars(), a[2]); }});
  registry.add(
      {"concatenate", {{"arrays"}, first}, "Joins tensors along an axis.", [=](const Arguments& a) {
         return concatenate(arrays(a[0]), axis_of(a[1]));
       }});
  registry.add(
      {"stack", {{"arrays"}, first}, "Joins tensors along a new axis.", [=](const Arguments& a) {
         return stack(arrays(a[0]), axis_of(a[1]));
       }});
}

}  // namespace ab
