#include "runtime/source_spec.h"

#include <format>
#include <ranges>

#include "frontend/expression.h"
#include "frontend/suggest.h"
#include "ir/formatting.h"
#include "runtime/sources/coco.h"
#include "runtime/sources/image_folder.h"
#include "runtime/sources/manifest.h"
#include "runtime/sources/npy_columns.h"
#include "runtime/sources/web_dataset.h"

namespace ab {
namespace {

using Path = std::filesystem::path;
using Opener = SourceSpec::Opener;

std::vector<std::string> one_or_more(const Json& node) {
  if (!node.is_array()) return {node.string()};
  return node.items() | std::views::transform(&Json::string) | std::ranges::to<std::vector>();
}

/// The value of an optional key; the first choice if it is not there.
std::string choice(const Json& node, const std::string& key,
                   const std::vector<std::string>& choices) {
  const std::optional<Json> value = node.find(key);
  if (!value) return choices[0];
  if (!std::ranges::contains(choices, value->string()))
    value->fail(
        std::format("expected \"{}\", not {}", join_formatted(choices, "\" or \""), value->dump()));
  return value->string();
}

std::vector<std::pair<std::string, Json>> named_columns(const Json& node) {
  std::vector<std::pair<std::string, Json>> members = node.members();
  if (members.empty()) node.fail("there must be at least one column");
  for (const auto& [name, column] : members) {
    if (is_name(name) && name != kSampleId) continue;
    column.fail(
        "a field's name has only letters, digits and underscores, and is not sample_id\n"
        "  help: give it another, and put the one in the data under \"from\"");
  }
  return members;
}

std::vector<ColumnSpec> column_specs(const Json& node) {
  std::vector<ColumnSpec> specs;
  for (const auto& [name, column] : named_columns(node)) {
    if (column.is_object()) column.allow_only({"type", "from"});
    const Json type = column.is_object() ? column.at("type") : column;
    const std::optional<Json> from = column.is_object() ? column.find("from") : std::nullopt;
    const std::string text = type.string();
    std::vector<std::string> names = from ? one_or_more(*from) : std::vector<std::string>();
    try {
      specs.emplace_back(name, text, std::move(names));
    } catch (const Error& error) {
      type.fail(error.what());
    }
  }
  return specs;
}

Path root_of(const Json& node, const Path& fallback) {
  const std::optional<Json> root = node.find("root");
  return root ? root->path() : fallback;
}

Opener image_folder(const Json& node) {
  node.allow_only({"kind", "root"});
  return {node.at("root").path(), "root", ImageFolder::all_fields(),
          [](const Path& root) { return std::make_shared<ImageFolder>(root); }};
}

Opener csv(const Json& node) {
  node.allow_only({"kind", "path", "root", "columns", "decimal"});
  const Path file = node.at("path").path();
  const std::vector<ColumnSpec> columns = column_specs(node.at("columns"));
  const char decimal = choice(node, "decimal", {".", ","})[0];
  return {root_of(node, file.parent_path()), "path", Table::optional_fields(columns),
          [=](const Path& root) { return std::make_shared<Csv>(file, root, columns, decimal); }};
}

Opener json_lines(const Json& node) {
  node.allow_only({"kind", "path", "root", "columns"});
  const Path file = node.at("path").path();
  const std::vector<ColumnSpec> columns = column_specs(node.at("columns"));
  return {root_of(node, file.parent_path()), "path", Table::optional_fields(columns),
          [=](const Path& root) { return std::make_shared<JsonLines>(file, root, columns); }};
}

Opener web_dataset(const Json& node) {
  node.allow_only({"kind", "shards", "root", "columns"});
  const std::vector<std::string> shards = one_or_more(node.at("shards"));
  const std::optional<Json> declared = node.find("columns");
  const std::vector<ColumnSpec> columns =
      declared ? column_specs(*declared) : std::vector<ColumnSpec>();
  return {root_of(node, node.folder()), "shards",
          Table::optional_fields(declared ? columns : WebDataset::default_columns()),
          [=](const Path& root) { return std::make_shared<WebDataset>(shards, root, columns); }};
}

Opener coco(const Json& node) {
  node.allow_only({"kind", "annotations", "root", "labels"});
  const Path file = node.at("annotations").path();
  const Coco::Labels labels = choice(node, "labels", {"category_id", "index"}) == "index"
                                  ? Coco::Labels::Index
                                  : Coco::Labels::CategoryId;
  return {node.at("root").path(), "annotations", Coco::all_fields(),
          [=](const Path& root) { return std::make_shared<Coco>(file, root, labels); }};
}

Opener npy(const Json& node) {
  node.allow_only({"kind", "root", "columns"});
  std::map<std::string, Path> files;
  for (const auto& [name, file] : named_columns(node.at("columns"))) files[name] = file.string();
  return {root_of(node, node.folder()), "columns", {}, [=](const Path& root) {
            std::map<std::string, Path> found = files;
            for (auto& [name, path] : found) path = root / path;
            return std::make_shared<NpyColumns>(found);
          }};
}

}  // namespace

SourceSpec::SourceSpec(Json node, const std::optional<Path>& root)
    : node_(std::move(node)), root_replaced_(root.has_value()) {
  static const std::map<std::string, Opener (*)(const Json&)> kKinds{
      {"image_folder", image_folder}, {"csv", csv},   {"jsonl", json_lines},
      {"webdataset", web_dataset},    {"coco", coco}, {"npy", npy}};
  const Json kind = node_.at("kind");
  const auto entry = kKinds.find(kind.string());
  if (entry == kKinds.end()) {
    kind.fail(std::format("there is no source of the kind {}; the kinds are {}{}", kind.dump(),
                          join_formatted(keys(kKinds), ", "),
                          suggest(kind.string(), keys(kKinds))));
  }
  opener_ = entry->second(node_);
  if (root) opener_.root = *root;
}

std::vector<ir::Field> SourceSpec::fields() const {
  return opener_.fields.empty() ? open()->fields() : opener_.fields;
}

std::shared_ptr<Source> SourceSpec::open() const {
  try {
    return opener_.open(opener_.root);
  } catch (const Error& error) {
    if (root_replaced_) throw;
    node_.at(opener_.key).fail(error.what());
  }
}

}  // namespace ab
