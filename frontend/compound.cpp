#include "frontend/compound.h"

#include <algorithm>
#include <format>

#include "frontend/suggest.h"
#include "ir/formatting.h"

// A record's labels are its keys, sorted, and each item is [present, value]. A union's labels are
// its name and its tags, and its items are the tag's number and a payload for each tag. A part's
// label is its side, and its items are [condition, payload].
namespace ab {
namespace {

const Compound& as_record(const Object& object) {
  if (!object.get(Compound::Kind::Record)) object.mismatch("this", "a record");
  return *object.get(Compound::Kind::Record);
}

const Compound& as_union(const Object& object) {
  if (!object.get(Compound::Kind::Union)) object.mismatch("this", "a tagged union");
  return *object.get(Compound::Kind::Union);
}

/// The position of a tag among a union's labels, which is also that of its payload among the items.
size_t find_tag(const std::vector<std::string>& labels, const std::string& tag) {
  const std::vector<std::string> tags(labels.begin() + 1, labels.end());
  const size_t number = std::ranges::find(tags, tag) - tags.begin();
  if (number < tags.size()) return number + 1;
  refuse(std::format("{} has no tag '{}'; its tags are {}{}", labels[0], tag,
                     join_formatted(tags, ", "), suggest(tag, tags)));
}

Arm giving(const Object& object) {
  return {[object] { return object; }, here()};
}

Object make_part(const Value& condition, bool side, const Object& payload) {
  if (!payload.get<List>())
    return {Compound::Kind::Part, {side ? "true" : "false"}, {condition, payload}};
  List parts;
  for (const Object& item : payload.list()) parts.push_back(make_part(condition, side, item));
  return parts;
}

const Compound* find_part(const List& objects) {
  Tracer::current().spend(std::ssize(objects) / 8);
  for (const Object& object : objects) {
    const Compound* part =
        object.get<List>() ? find_part(object.list()) : object.get(Compound::Kind::Part);
    if (part) return part;
  }
  return nullptr;
}

bool same_split(const Compound& a, const Compound& b) {
  return a.items[0].value().is_same(b.items[0].value());
}

List payloads(const List& objects, const Compound& model) {
  List opened;
  for (const Object& object : objects) {
    const Compound* part = object.get(Compound::Kind::Part);
    if (part && (!same_split(*part, model) || part->labels != model.labels)) {
      refuse("these parts hold different samples\n  help: merge them first");
    }
    opened.push_back(part                 ? part->items[1]
                     : object.get<List>() ? payloads(object.list(), model)
                                          : object);
  }
  return opened;
}

/// Applies `function` to what the objects hold, for the samples on one side of one split.
Object on_side(const Compound& part, const List& objects,
               const std::function<Object(const List&)>& function) {
  const List opened = payloads(objects, part);
  const Value condition = part.items[0].value();
  const bool side = part.labels[0] == "true";
  const Arm work{[&] { return function(opened); }, here()}, skip = giving(Absent());
  return make_part(condition, side, if_(condition, side ? work : skip, side ? skip : work, here()));
}

}  // namespace

Object record(const Keywords& entries) {
  std::map<std::string, Object> sorted;
  for (const auto& [key, value] : entries) sorted[key] = List{true, value};
  List items;
  for (const auto& entry : sorted) items.push_back(entry.second);
  return {Compound::Kind::Record, keys(sorted), std::move(items)};
}

Object record_entry(const Compound& record, const std::string& key) {
  const auto found = std::lower_bound(record.labels.begin(), record.labels.end(), key);
  if (found == record.labels.end() || *found != key) return List{false, Absent()};
  return record.items[found - record.labels.begin()];
}

Object set(const Object& object, const std::string& key, const Object& value) {
  Compound copy = as_record(object);
  const size_t index =
      std::lower_bound(copy.labels.begin(), copy.labels.end(), key) - copy.labels.begin();
  if (index == copy.labels.size() || copy.labels[index] != key) {
    copy.labels.insert(copy.labels.begin() + index, key);
    copy.items.emplace(copy.items.begin() + index);
  }
  copy.items[index] = List{true, value};
  Tracer::current().spend(std::ssize(copy.items) / 8);
  return {Compound::Kind::Record, std::move(copy.labels), std::move(copy.items)};
}

Value has(const Object& record, const std::string& key) {
  return record_entry(as_record(record), key).list()[0].value();
}

Object get(const Object& record, const std::string& key, const Object& fallback) {
  const List entry = record_entry(as_record(record), key).list();
  return if_(entry[0].value(), giving(entry[1]), giving(fallback), here());
}

Object get(const Object& record, const std::string& key) {
  const List entry = record_entry(as_record(record), key).list();
  const std::string message = std::format("the record has no key '{}'", key);
  if (entry[1].get<Absent>()) refuse(message + suggest(key, as_record(record).labels));
  check_here(entry[0].value(), message);
  return entry[1];
}

Object Union::operator()(const std::string& tag, const Object& payload) const {
  std::vector<std::string> labels{name};
  labels.append_range(tags);
  const size_t position = find_tag(labels, tag);
  List items(labels.size(), Absent());
  items[0] = cast(position - 1, DType::I32);
  items[position] = payload;
  return {Compound::Kind::Union, std::move(labels), std::move(items)};
}

Value holds(const Object& tagged, const std::string& tag) {
  const Compound& parts = as_union(tagged);
  return parts.items[0].value() == find_tag(parts.labels, tag) - 1;
}

Object unwrap(const Object& tagged, const std::string& tag) {
  const Compound& parts = as_union(tagged);
  const Object& payload = parts.items[find_tag(parts.labels, tag)];
  const std::string message = std::format("the {} does not hold '{}'", parts.labels[0], tag);
  check_here(holds(tagged, tag), message);
  // No sample passed that check, so nothing after it runs.
  if (payload.get<Absent>()) abandon_path();
  return payload;
}

Object match(const Object& tagged, const std::vector<Case>& cases,
             const std::optional<Arm>& fallback, const Where& where) {
  const At at(where);
  const Compound& parts = as_union(tagged);
  std::vector<bool> covered(parts.labels.size());
  std::vector<Arm> arms;
  Value selector = cast(-1, DType::I32);
  for (const Case& one : cases) {
    const At at_case(one.where);
    const size_t position = find_tag(parts.labels, one.tag);
    if (covered[position]) refuse(std::format("the tag '{}' has two cases", one.tag));
    covered[position] = true;
    const Object& payload = parts.items[position];
    if (payload.get<Absent>()) continue;  // no sample holds it
    selector = ab::where(holds(tagged, one.tag), arms.size(), selector);
    arms.emplace_back([&] { return one.body(payload); }, one.where);
  }
  bool falls_back = false;
  for (size_t position = 1; position < covered.size(); ++position) {
    if (covered[position]) continue;
    if (!fallback) {
      refuse(std::format("the match has no case for '{}' of {}\n  help: add one, or a default",
                         parts.labels[position], parts.labels[0]));
    }
    falls_back = falls_back || !parts.items[position].get<Absent>();
  }
  if (falls_back && fallback) arms.push_back(*fallback);
  const Arm last = arms.back();
  arms.pop_back();
  return switch_(selector, std::move(arms), last, where);
}

List split(const Object& object, const Value& condition) {
  if (condition.rank() != 0) Object(condition).mismatch("a condition", "a scalar");
  return {make_part(condition, true, object), make_part(condition, false, object)};
}

Object merge(const Object& a, const Object& b) {
  const Compound *x = find_part({a}), *y = find_part({b});
  if (!x || !y || !same_split(*x, *y)) refuse("merge takes a part from each side of one split");
  // Parts of parts are merged from the inside out.
  if (x->labels == y->labels)
    return on_side(*x, {a, b}, [](const List& inner) { return merge(inner[0], inner[1]); });
  const Arm first = giving(payloads({a}, *x)[0]), second = giving(payloads({b}, *y)[0]);
  const bool in_order = x->labels[0] == "true";
  return if_(x->items[0].value(), in_order ? first : second, in_order ? second : first, here());
}

Object on_parts(const List& objects, const std::function<Object(const List&)>& function) {
  const Compound* part = find_part(objects);
  if (!part) return function(objects);
  return on_side(*part, objects, [&](const List& inner) { return on_parts(inner, function); });
}

void register_compounds(Registry& registry) {
  const Parameter record{"record"}, key{"key"}, tagged{"union"}, tag{"tag"};
  registry.add({"get",
                {record, key, {"default", Absent()}},
                "A record's value; without a default, a sample that lacks it fails.",
                [](const Arguments& a) {
                  return a[2].object.get<Absent>() ? get(a[0].object, a[1].text())
                                                   : get(a[0].object, a[1].text(), a[2].object);
                }});
  registry.add({"set",
                {record, key, {"value"}},
                "A copy of a record with a key set.",
                [](const Arguments& a) { return set(a[0].object, a[1].text(), a[2].object); }});
  registry.add({"has", {record, key}, "Whether a record has a key.", [](const Arguments& a) {
                  return has(a[0].object, a[1].text());
                }});
  registry.add({"holds", {tagged, tag}, "Whether a union holds a tag.", [](const Arguments& a) {
                  return holds(a[0].object, a[1].text());
                }});
  registry.add({"unwrap",
                {tagged, tag},
                "A union's payload; a sample with another tag fails.",
                [](const Arguments& a) { return unwrap(a[0].object, a[1].text()); }});
  registry.add({"split",
                {{"x"}, {"condition"}},
                "The parts for the samples where a condition is true and false.",
                [](const Arguments& a) { return split(a[0].object, a[1].value()); }});
  registry.add({"merge",
                {{"a"}, {"b"}},
                "Joins the two sides of a split.",
                [](const Arguments& a) { return merge(a[0].object, a[1].object); },
                true});
}

}  // namespace ab
