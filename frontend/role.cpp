#include "frontend/role.h"

#include <format>

#include "frontend/suggest.h"
#include "frontend/tracer.h"

// The labels are the role's name, its format and the names of its fields. The items are the data,
// the canvas and the fields. So two paths join only if they agree on format and fields.
// Keypoints have no fields, and hold any flip pairs in their position.
namespace ab {

std::optional<Role> Role::of(const Object& object) {
  const Compound* parts = object.get(Compound::Kind::Role);
  if (!parts) return std::nullopt;
  Role role{parts->labels[0], parts->items[0].value(), parts->labels[1],
            parts->items[1].scalars("a canvas")};
  for (size_t i = 2; i < parts->items.size(); ++i) {
    if (role.name == kKeypoints) {
      role.flip_pairs = parts->items[i].value();
    } else {
      role.fields[parts->labels[i]] = parts->items[i];
    }
  }
  return role;
}

Object Role::object() const {
  std::vector<std::string> labels{name, format};
  List items{data, canvas};
  for (const auto& [key, item] : fields) {
    labels.push_back(key);
    items.push_back(item);
  }
  if (flip_pairs) {
    labels.emplace_back("flip_pairs");
    items.emplace_back(*flip_pairs);
  }
  return {Compound::Kind::Role, std::move(labels), std::move(items)};
}

const Object& Role::field(const std::string& key) const {
  if (!fields.contains(key))
    refuse(
        std::format("there is no field '{}' in {}{}", key, describe(), suggest(key, keys(fields))));
  return fields.at(key);
}

std::string Role::describe() const {
  std::string details = flip_pairs ? "flip_pairs" : format;
  for (const auto& entry : fields) details += ", " + entry.first;
  return details.empty() ? name : std::format("{} ({})", name, details);
}

}  // namespace ab
