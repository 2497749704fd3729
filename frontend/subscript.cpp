#include "frontend/subscript.h"

#include <algorithm>
#include <format>

#include "frontend/compound.h"
#include "frontend/role.h"
#include "frontend/tensor.h"

namespace ab {
namespace {

/// What one subscript takes of an axis.
struct Pick {
  enum class Kind : uint8_t { Slice, Index, NewAxis };

  Kind kind;
  Value start = 0;  ///< or the integer or tensor of an Index, which may be negative
  Value step = 1, size = 1;
};

bool is_slice(const Object& subscript) { return subscript.get(Compound::Kind::Record) != nullptr; }

bool is_ellipsis(const Object& subscript) {
  return subscript.get<std::string>() && subscript.text("") == kEllipsis;
}

Pick pick_slice(const Object& subscript, const Value& length) {
  const auto part = [&](const char* name) -> std::optional<Value> {
    const Object bound = get(subscript, name);
    if (bound.is_none()) return std::nullopt;
    if (!is_integer(bound.scalar("a bound of a slice").dtype()))
      bound.mismatch("a bound of a slice", "an integer");
    const Value x = bound.value();
    return cast(x.dtype() == DType::U64 ? minimum(x, INT64_MAX) : x, DType::I64);
  };
  const Value step = clip(part("step").value_or(1), -kMaxElements, kMaxElements);
  require(step != 0, "the step of a slice must not be 0");
  const Value stride = cast(step, DType::I32), backwards = stride < 0;
  const Value low = where(backwards, -1, cast(0, DType::I32));
  const Value high = where(backwards, length - 1, length);
  const auto bound = [&](const char* name, const Value& fallback) {
    const std::optional<Value> x = part(name);
    return x ? cast(clip(where(*x < 0, *x + length, *x), low, high), DType::I32) : fallback;
  };
  const Value start = bound("start", where(backwards, high, low));
  const Value stop = bound("stop", where(backwards, low, high));
  const bool whole = !part("start") && !part("stop") && abs(stride).known_integer() == 1;
  const Value size = whole ? length : maximum(-floor_div(start - stop, stride), 0);
  // Saying that `i:i + 1` has at most one item lets it broadcast.
  const std::optional<int64_t> first = part("start").value_or(0).known(),
                               last = part("stop").value_or(0).known();
  const bool single =
      stride.known() == 1 && first && last && *last != INT64_MIN && *last - 1 == *first;
  return {Pick::Kind::Slice, start, stride, single ? minimum(size, 1) : size};
}

Pick pick_index(const Value& index, const Value& length) {
  if (!is_integer(index.dtype())) Object(index).mismatch("an index", "an integer");
  const bool unsigned_index = info(index.dtype()).min == 0;
  if (!unsigned_index || length.known_integer() <= info(index.dtype()).max) {
    const Value outside = (index < -length) | (index >= length);
    check_here(index.rank() == 0 ? !outside : sum(outside) == 0, "an index is out of range");
  }
  return {Pick::Kind::Index, index};
}

/// Where an index that has been checked points.
Value position(const Value& index, const Value& length) {
  const Value narrow = cast(index, DType::I32);
  return info(index.dtype()).min == 0 ? narrow : where(narrow < 0, narrow + length, narrow);
}

/// One pick for each axis, in order, with the new axes between them.
std::vector<Pick> resolve(const Value& tensor, List subscripts) {
  const int given = std::ranges::count_if(
      subscripts, [](const Object& s) { return !s.is_none() && !is_ellipsis(s); });
  if (given > tensor.rank()) refuse("too many indices for " + describe(tensor.type()));
  auto rest = std::ranges::find_if(subscripts, is_ellipsis);
  if (rest != subscripts.end()) rest = subscripts.erase(rest);
  subscripts.insert(rest, tensor.rank() - given, slice({}, {}));
  std::vector<Pick> picks;
  int axis = 0;
  for (const Object& subscript : subscripts) {
    picks.push_back(subscript.is_none() ? Pick{Pick::Kind::NewAxis}
                    : is_slice(subscript)
                        ? pick_slice(subscript, extent(tensor, axis++))
                        : pick_index(subscript.value("an index"), extent(tensor, axis++)));
  }
  return picks;
}

Value select(const Value& tensor, const std::vector<Pick>& picks) {
  // The indices broadcast together. Their axes go where they stand, or first if they stand apart.
  Values indices, sizes;
  size_t indexed_at = 0;
  for (const Pick& pick : picks) {
    if (pick.kind != Pick::Kind::Index) {
      sizes.push_back(pick.size);
      continue;
    }
    indexed_at = indices.empty() || indexed_at == sizes.size() ? sizes.size() : 0;
    indices.push_back(pick.start);
  }
  const Values indexed = broadcast_extents(indices);
  sizes.insert(sizes.begin() + indexed_at, indexed.begin(), indexed.end());
  const auto element = [&](Values point) {
    const Values inner(point.begin() + indexed_at, point.begin() + indexed_at + indexed.size());
    point.erase(point.begin() + indexed_at, point.begin() + indexed_at + indexed.size());
    Values source;
    auto next = point.begin();
    for (const Pick& pick : picks) {
      if (pick.kind == Pick::Kind::Index) {
        source.push_back(position(unchecked::broadcast_load(pick.start, inner),
                                  extent(tensor, static_cast<int>(source.size()))));
        continue;
      }
      const Value& i = *next++;
      if (pick.kind == Pick::Kind::Slice)
        source.push_back(pick.step.known_integer() == -1 ? pick.start - i
                                                         : pick.start + i * pick.step);
    }
    return tensor.rank() == 0 ? tensor : unchecked::load(tensor, source);
  };
  if (sizes.empty()) return element({});
  const bool same_axes =
      std::ssize(picks) == tensor.rank() && sizes.size() == picks.size() && indices.size() <= 1;
  return generate(sizes, element, same_axes ? tensor.type().layout : Layout::Plain);
}

Object item(const Object& list, const Object& subscript) {
  const List& items = list.list();
  const Value length = cast(items.size(), DType::I32);
  if (is_slice(subscript)) {
    const Pick pick = pick_slice(subscript, length);
    const auto start = pick.start.known_integer(), step = pick.step.known_integer(),
               size = pick.size.known_integer();
    if (!start || !step || !size) return select(list.value(), {pick});
    List part;
    for (int64_t i = 0; i < *size; ++i) part.push_back(items[*start + i * *step]);
    return part;
  }
  Value index = subscript.value("an index");
  if (index.dtype() == DType::Bool && index.rank() == 0) index = cast(index, DType::I32);
  if (const std::optional<int64_t> known = index.known_integer()) {
    if (*known < -std::ssize(items) || *known >= std::ssize(items))
      refuse(std::format("{} has no item {}", list.describe(), *known));
    return items[*known < 0 ? *known + items.size() : *known];
  }
  const Pick pick = pick_index(index, length);
  if (index.rank() > 0) return select(list.value(), {pick});
  // A long list of numbers is a table. Otherwise the items keep their own kinds.
  constexpr size_t kMaxArms = 16;
  const auto is_weak = [](const Object& o) { return o.get<Value>() && o.get<Value>()->is_weak(); };
  if (items.size() > kMaxArms && std::ranges::all_of(items, is_weak))
    return Value(select(list.value(), {pick}).ssa(), true);
  std::vector<Arm> arms;
  for (const Object& each : items) arms.emplace_back([&] { return each; }, here());
  if (arms.empty()) refuse("an empty list has no items");
  const Arm last = arms.back();
  arms.pop_back();
  return switch_(position(index, length), arms, last, here());
}

}  // namespace

bool is_mask(const List& subscripts) {
  const Value* only = subscripts.size() == 1 ? subscripts[0].get<Value>() : nullptr;
  return only && only->dtype() == DType::Bool && only->rank() > 0;
}

Object slice(const Object& start, const Object& stop, const Object& step) {
  return record({{"start", start}, {"stop", stop}, {"step", step}});
}

Object subscript(const Object& base, const List& subscripts) {
  if (base.get(Compound::Kind::Record) && subscripts.size() == 1)
    return get(base, subscripts[0].text("a key"));
  if (const std::optional<Role> role = Role::of(base);
      role && subscripts[0].get<std::string>() && !is_ellipsis(subscripts[0]))
    return role->field(subscripts[0].text("a key"));
  if (base.get<List>() && subscripts.size() == 1) return item(base, subscripts[0]);
  const Value tensor = base.value("what is indexed");
  return select(tensor, resolve(tensor, subscripts));
}

Value assign(const Value& tensor, const List& subscripts, const Value& part) {
  const Value converted = convert(part, tensor.dtype());
  if (is_mask(subscripts)) {
    const Value mask = subscripts[0].value();
    if (mask.rank() + part.rank() > tensor.rank())
      refuse(
          "a mask can be assigned only what is the same for all that it selects\n  help: use "
          "where");
    List widened(mask.rank(), slice({}, {}));
    widened.resize(tensor.rank());
    return where(broadcast_to(subscript(mask, widened).value(), extents(tensor)), converted,
                 tensor);
  }
  const std::vector<Pick> picks = resolve(tensor, subscripts);
  Values sizes;
  Value any = true;
  for (const Pick& pick : picks) {
    if (pick.kind == Pick::Kind::NewAxis || pick.start.rank() > 0)
      refuse("what is assigned to is chosen by integers and slices, or by one mask");
    if (pick.kind == Pick::Kind::Slice) sizes.push_back(pick.size);
    any = any & (pick.size > 0);
  }
  const Value spread = part.rank() == 0 ? converted : broadcast_to(converted, sizes);
  const auto element = [&](const Values& point) {
    Value inside = true;
    Values source;
    for (int axis = 0; axis < tensor.rank(); ++axis) {
      const Pick& pick = picks[axis];
      if (pick.kind == Pick::Kind::Index) {
        inside = inside & (point[axis] == position(pick.start, extent(tensor, axis)));
        continue;
      }
      const Value distance = point[axis] - pick.start, i = floor_div(distance, pick.step);
      inside = inside & (i * pick.step == distance) & (i >= 0) & (i < pick.size);
      source.push_back(clip(i, 0, pick.size - 1));
    }
    return where(inside, unchecked::broadcast_load(spread, source), unchecked::load(tensor, point));
  };
  const auto write = [&] { return generate(extents(tensor), element, tensor.type().layout); };
  if (part.rank() == 0) return write();
  return if_(any, {write, here()}, {[&] { return tensor; }, here()}, here()).value();
}

}  // namespace ab
