#include "frontend/join.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <set>

#include "frontend/compound.h"
#include "frontend/control.h"
#include "frontend/tensor.h"

namespace ab {
namespace {

/// Two paths that cannot be joined.
struct Conflict {
  Conflict(const List& objects, size_t a, size_t b, std::string how, std::string remedy)
      : difference(std::move(how)),
        help(std::move(remedy)),
        paths{std::min(a, b), std::max(a, b)},
        descriptions{objects[paths[0]].describe(), objects[paths[1]].describe()} {}

  std::string difference, help;
  size_t paths[2];
  std::string descriptions[2];
};

bool fits(const Value& weak, DType dtype) {
  if (is_float(dtype)) return true;
  if (!is_integer(dtype) || is_float(weak.dtype())) return false;
  const int64_t known = weak.known_integer().value_or(0);
  return known >= info(dtype).min && known <= info(dtype).max;
}

/// Whether a path that gives `x` is converted, so as to join a path that gives `other`.
bool yields_to(const Value& x, const Value& other) {
  if (x.is_weak() || x.rank() != other.rank()) return false;
  if (x.dtype() == DType::F32 && other.dtype() == DType::F64)
    return !other.is_weak() || !other.known();
  const bool is_unsigned = x.dtype() == DType::U32 || (x.dtype() == DType::U64 && x.rank() == 0);
  return is_unsigned && other.dtype() == DType::I64 &&
         (!other.is_weak() || other.known_integer().value_or(0) < 0);
}

bool needs_copy(const Value& x, const Type& type) {
  return x.rank() > 0 && (x.dtype() != type.dtype || x.type().layout != type.layout);
}

/// Whether the two are alike at the top, whatever is inside.
bool same_kind(const Object& a, const Object& b) {
  if (a.get<Value>() || b.get<Value>()) return a.get<Value>() && b.get<Value>();
  const Compound *x = a.get<Compound>(), *y = b.get<Compound>();
  if (!x || !y) return !x && !y && a.signature() == b.signature();
  return x->kind == y->kind && (x->kind == Compound::Kind::Record ||
                                (x->labels == y->labels && x->items.size() == y->items.size()));
}

Value as_type(const Value& x, const Type& type) {
  if (x.dtype() == DType::U64 && type.dtype == DType::I64)
    check_here(x <= INT64_MAX, "a uint64 that is signed on another path is out of range for int64");
  if (x.type().layout == type.layout) return convert(x, type.dtype);
  return generate(
      extents(x), [&](const Values& i) { return cast(unchecked::load(x, i), type.dtype); },
      type.layout);
}

bool all_in_scope(const Object& object) {
  bool all = true;
  object.map_traced([&](const Value& value) {
    all = all && value.is_in_scope();
    return value;
  });
  return all;
}

std::shared_ptr<const Binding> faulty(std::string fault) {
  return std::make_shared<const Binding>(Binding{{}, {}, std::move(fault)});
}

}  // namespace

Object Joiner::join(const List& objects) {
  Tracer::current().spend(std::ssize(objects));
  const size_t first =
      std::ranges::find_if(objects, [](const Object& o) { return !o.get<Absent>(); }) -
      objects.begin();
  if (first == objects.size()) return Absent();
  for (size_t path = first + 1; path < objects.size(); ++path) {
    if (objects[path].get<Absent>() || same_kind(objects[first], objects[path])) continue;
    throw Conflict(objects, first, path, "kinds of value",
                   "use a tagged union where the kind differs by sample");
  }
  if (objects[first].get<Value>()) return join_flagged_values(objects, first);
  return objects[first].get<Compound>() ? join_compounds(objects, first) : objects[first];
}

Object Joiner::join_compounds(const List& objects, size_t first) {
  const Compound& model = *objects[first].get<Compound>();
  const bool record = model.kind == Compound::Kind::Record;
  std::vector<std::string> labels = model.labels;
  if (record) {
    std::set<std::string> keys;
    for (const Object& object : objects) {
      if (const Compound* own = object.get<Compound>())
        keys.insert(own->labels.begin(), own->labels.end());
    }
    labels.assign_range(keys);
  }
  List items;
  for (size_t i = 0; i < (record ? labels.size() : model.items.size()); ++i) {
    List column;
    for (const Object& object : objects) {
      const Compound* own = object.get<Compound>();
      column.push_back(!own ? object : record ? record_entry(*own, labels[i]) : own->items[i]);
    }
    items.push_back(join(column));
  }
  return {model.kind, std::move(labels), std::move(items)};
}

Value Joiner::join_flagged_values(const List& objects, size_t first) {
  const auto join_component = [&](Value (Value::*get_component)() const) {
    List components = objects;
    for (Object& object : components) {
      if (const Value* value = object.get<Value>()) object = (value->*get_component)();
    }
    return join_values(components, first);
  };
  const Value joined = join_component(&Value::without_flags);
  if (joined.rank() > 0 || !is_integer(joined.dtype())) return joined;
  const Value is_plain = joined.is_weak() ? true : join_component(&Value::get_plain_flag);
  return joined.with_flags(is_plain, join_component(&Value::get_overflow_flag));
}

Value Joiner::join_values(const List& objects, size_t first) {
  // A weak number follows the other paths, and a weak integer follows a weak float.
  const auto firmness = [](const Object& object) {
    const Value* value = object.get<Value>();
    return !value ? -1 : value->is_weak() ? is_float(value->dtype()) : 2;
  };
  size_t model = std::ranges::max_element(objects, {}, firmness) - objects.begin();
  for (size_t path = first; path < objects.size(); ++path) {
    const Value* value = objects[path].get<Value>();
    if (value && yields_to(*objects[model].get<Value>(), *value)) model = path;
  }
  const Value& firmest = *objects[model].get<Value>();
  Type type = firmest.type();
  bool same = firmest.is_in_scope();
  for (size_t path = first; path < objects.size(); ++path) {
    const Value* value = objects[path].get<Value>();
    if (!value) continue;
    Type own = value->type();
    if (own.rank() != type.rank())
      throw Conflict(objects, model, path, "numbers of axes", "give it one rank on every path");
    // A plain tensor follows an image.
    if (own.layout == Layout::Plain) own.layout = type.layout;
    if (type.layout == Layout::Plain) type.layout = own.layout;
    if (own.layout != type.layout)
      throw Conflict(objects, model, path, "layouts", "give it one layout on every path");
    if (yields_to(*value, firmest)) own.dtype = type.dtype;
    if (own.dtype != type.dtype && !(value->is_weak() && fits(*value, type.dtype))) {
      throw Conflict(objects, model, path, "element types", "cast one branch so that both agree");
    }
    type = ab::join(type, own);
    same = same && value->is_same(firmest);
  }
  if (same) return firmest;
  // Leaves that are the same as each other on every path stay the same.
  std::string key;
  for (const Object& object : objects) {
    const Value* value = object.get<Value>();
    key += value ? value->identity() : "-";
    if (value && needs_copy(*value, type)) key += std::format("[{}]", way);
  }
  const auto [entry, is_new] = holes_by_sources_.emplace(key, holes.size());
  if (is_new) {
    sources_.emplace_back(objects, way);
    holes.emplace_back(type);
  }
  return Value(holes[entry->second], firmest.is_weak());
}

std::shared_ptr<const Binding> Joiner::join(
    const std::string& name, const std::vector<Arrival>& arrivals,
    const std::vector<std::shared_ptr<const Binding>>& bindings) {
  const auto some =
      std::ranges::find_if(bindings, [](const auto& binding) { return binding != nullptr; });
  if (some == bindings.end()) return nullptr;
  for (const auto& binding : bindings) {
    if (binding && !binding->fault.empty()) return binding;
  }
  const std::string subject = name.empty() ? "the result" : "'" + name + "'";
  List objects;
  bool untouched = true;
  for (size_t path = 0; path < arrivals.size(); ++path) {
    if (arrivals[path].bindings && !bindings[path]) {
      return faulty(
          std::format("{} is not set on every path\n  {}: set here\n  {}: not set here\n"
                      "  help: set it beforehand, or on every path",
                      subject, (*some)->loc, arrivals[path].loc));
    }
    untouched = untouched && (!bindings[path] || bindings[path] == *some);
    objects.push_back(bindings[path] ? bindings[path]->object : Absent());
  }
  if (untouched && all_in_scope((*some)->object)) return *some;
  const size_t holes_before = holes.size();
  try {
    Object joined = join(objects);
    for (size_t i = holes_before; i < holes.size(); ++i) holes[i].suggest_name(name);
    return std::make_shared<const Binding>(
        Binding{std::move(joined), untouched ? (*some)->loc : here().loc});
  } catch (const Conflict& c) {
    holes.resize(holes_before);
    sources_.resize(holes_before);
    std::erase_if(holes_by_sources_,
                  [&](const auto& entry) { return entry.second >= holes_before; });
    return faulty(
        std::format("the branches give {} different {}\n  {}: {} here\n  {}: {} here\n  help: {}",
                    subject, c.difference, bindings[c.paths[0]]->loc, c.descriptions[0],
                    bindings[c.paths[1]]->loc, c.descriptions[1], c.help));
  }
}

Bindings Joiner::join(const std::vector<Arrival>& arrivals) {
  Bindings joined;
  std::vector<std::shared_ptr<const Binding>> bindings(arrivals.size());
  for (const auto& [number, name] : Tracer::current().variable_names) {
    for (size_t path = 0; path < arrivals.size(); ++path) {
      const Bindings* own = arrivals[path].bindings;
      bindings[path] = own && own->contains(number) ? own->at(number) : nullptr;
    }
    if (auto binding = join(name, arrivals, bindings)) joined[number] = std::move(binding);
  }
  Tracer::current().spend(std::ssize(joined) / 2);
  return joined;
}

ir::Values Joiner::fillers(size_t path, const Value& exit) const {
  ir::Builder& builder = Tracer::current().builder;
  const auto make_arm = [&](const std::function<ir::Value()>& get_result) {
    return builder.region(ir::RegionKind::Once, {},
                          [&](const ir::Values&) { return ir::Values{get_result()}; });
  };
  ir::Values values;
  for (const auto& [hole, sources] : std::views::zip(holes, sources_)) {
    const Value* source = sources.by_path[path].get<Value>();
    const auto get_stand_in = [&] { return stand_in(hole.type()); };
    const auto convert_source = [&] { return as_type(*source, hole.type()).ssa(); };
    if (!source || exit.known() || !needs_copy(*source, hole.type())) {
      values.push_back(source ? convert_source() : get_stand_in());
      continue;
    }
    // For the samples that leave by another way, the source is a stand-in with no elements to copy.
    const ir::Value selector = cast(exit == sources.way, DType::I32).ssa();
    std::vector<ir::Region> arms;
    arms.push_back(make_arm(get_stand_in));
    arms.push_back(make_arm(convert_source));
    values.push_back(builder.branch(selector, std::move(arms)).front());
  }
  return values;
}

ir::Value stand_in(const Type& type) {
  ir::Builder& builder = Tracer::current().builder;
  return type.is_scalar() ? builder.constant(type.dtype, 0)
                          : builder.emit(ir::Opcode::Undefined, {}, type);
}

}  // namespace ab
