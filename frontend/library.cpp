#include "frontend/library.h"

#include <algorithm>
#include <format>
#include <ranges>

#include "frontend/function.h"
#include "frontend/scope.h"
#include "frontend/suggest.h"
#include "ir/formatting.h"

namespace ab {
namespace {

std::vector<std::pair<std::string, Json>> section(const Json& root, const std::string& key) {
  const std::optional<Json> node = root.find(key);
  return node ? node->members() : std::vector<std::pair<std::string, Json>>{};
}

std::string trimmed(const std::string& text) {
  const size_t first = text.find_first_not_of(' ');
  return first == std::string::npos ? ""
                                    : text.substr(first, text.find_last_not_of(' ') - first + 1);
}

}  // namespace

void check_version(const Json& root) {
  const Json version = root.at("version");
  if (version.integer(1, INT32_MAX) > kSpecVersion) {
    version.fail(
        std::format("this release reads up to version {}; upgrade Anabranch", kSpecVersion));
  }
}

Library::Library(const Json& root, Libraries& all) : all_(all) {
  for (const auto& [name, node] : section(root, "functions")) add_function(name, node);
  for (const auto& [name, node] : section(root, "unions")) add_union(name, node);
}

void Library::claim(const std::string& name, const Json& node) const {
  if (!is_name(name)) node.fail("this is not a name: use letters, digits and underscores");
  if (functions_.contains(name) || unions_.contains(name))
    node.fail(std::format("'{}' is defined twice", name));
}

void Library::add_function(const std::string& name, const Json& node) {
  claim(name, node);
  node.allow_only({"params", "steps", "return"});
  Definition definition{node.loc()};
  for (const Json& item : node.find("params") ? node.at("params").items() : std::vector<Json>{}) {
    const std::string text = item.string();
    const size_t equals = text.find('=');
    const std::string parameter = trimmed(text.substr(0, equals));
    if (!is_name(parameter)) item.fail(R"(a parameter is "name" or "name=default")");
    if (std::ranges::contains(definition.parameters, parameter))
      item.fail("this parameter is given twice");
    definition.parameters.push_back(parameter);
    definition.defaults.emplace_back();
    if (equals != std::string::npos)
      definition.defaults.back() = parse_expression(text.substr(equals + 1), item.loc());
  }
  definition.steps = parse_steps(node.find("steps"), {.in_function = true});
  if (const std::optional<Json> result = node.find("return"))
    definition.result = parse_term(*result);
  functions_.emplace(name, std::move(definition));
}

void Library::add_union(const std::string& name, const Json& node) {
  claim(name, node);
  constexpr size_t kMaxTags = 256;
  const auto type = std::make_shared<Union>(Union{name, {}});
  std::map<std::string, Object>& constructors = unions_[name];
  for (const Json& item : node.items()) {
    const std::string tag = item.string();
    if (!is_name(tag) || constructors.contains(tag)) item.fail("each tag is a different name");
    type->tags.push_back(tag);
    constructors[tag] = std::make_shared<const OpDefinition>(
        OpDefinition{std::format("{}.{}", name, tag),
                     {{"payload", Object()}},
                     "",
                     [type, tag](const Arguments& a) { return (*type)(tag, a[0].object); }});
  }
  if (constructors.empty() || constructors.size() > kMaxTags)
    node.fail(std::format("a union has 1 to {} tags", kMaxTags));
}

Object Library::function(const std::string& name, Definition& definition) {
  if (definition.function) return *definition.function;
  const At at(definition.loc);
  if (definition.in_progress) refuse("a default refers back to its own function");
  if (all_.defaults_in_progress == kMaxCallDepth)
    refuse(std::format("defaults refer to functions more than {} deep", kMaxCallDepth));
  const Scoped<int> deeper(all_.defaults_in_progress, all_.defaults_in_progress + 1);
  definition.in_progress = true;
  std::vector<Parameter> parameters;
  for (size_t i = 0; i < definition.parameters.size(); ++i) {
    parameters.push_back({definition.parameters[i]});
    if (!definition.defaults[i]) continue;
    parameters.back().fallback =
        Scope(*this).evaluate(*definition.defaults[i]).map_traced([&](const Value&) -> Value {
          refuse(std::format("the default of '{}' must be the same for every sample",
                             definition.parameters[i]));
        });
  }
  definition.function = Function(name, parameters, [this, &definition](const Arguments& arguments) {
    Scope scope(*this);
    for (const auto& [parameter, argument] : std::views::zip(definition.parameters, arguments))
      scope.set(parameter, argument.object, definition.loc);
    definition.steps(scope);
    return_(definition.result ? definition.result(scope) : Object(),
            definition.loc + (definition.result ? ".return" : " (no return)"));
    return Object();
  });
  return *definition.function;
}

std::optional<Object> Library::find(std::span<const std::string> path) {
  const std::string& first = path[0];
  if (functions_.contains(first) && path.size() == 1) return function(first, functions_.at(first));
  if (unions_.contains(first)) {
    const std::map<std::string, Object>& constructors = unions_.at(first);
    if (path.size() == 2 && constructors.contains(path[1])) return constructors.at(path[1]);
    refuse(std::format(
        "{} has no tag '{}'; its tags are {}{}", first, join_formatted(path.subspan(1), "."),
        join_formatted(keys(constructors), ", "), suggest(path.back(), keys(constructors))));
  }
  if (!imports_.contains(first)) return std::nullopt;
  Library& imported = *imports_.at(first);
  if (path.size() == 1)
    refuse(std::format("'{0}' is a library; name one of its functions, as in {0}.f", first));
  if (std::optional<Object> found = imported.find(path.subspan(1))) return found;
  refuse(std::format("the library '{}' has no function '{}'{}", first, path[1],
                     suggest(path[1], imported.names())));
}

std::vector<std::string> Library::names() const {
  std::vector<std::string> all = keys(functions_);
  for (const std::vector<std::string>& more : {keys(unions_), keys(imports_)})
    all.append_range(more);
  return all;
}

const Registry& Library::registry() const { return all_.registry; }

Libraries::Libraries(const Json& spec, const Registry& ops) : registry(ops) {
  loaded_.push_back({spec, std::make_unique<Library>(spec, *this)});
  for (size_t index = 0; index < loaded_.size(); ++index) link(index);
}

void Libraries::link(size_t index) {
  Library& library = *loaded_[index].library;
  for (const auto& [alias, path] : section(loaded_[index].root, "imports")) {
    library.claim(alias, path);
    library.imports_[alias] = &load(path);
  }
}

Library& Libraries::load(const Json& path) {
  std::error_code error;
  const std::filesystem::path file = std::filesystem::canonical(path.path(), error);
  if (error || !std::filesystem::is_regular_file(file)) {
    path.fail(std::format("{} cannot be read: {}", path.path().string(),
                          error ? error.message() : "it is not a file"));
  }
  if (by_file_.contains(file)) return *by_file_.at(file);
  if (by_file_.size() == kMaxLibraries)
    path.fail(std::format("a spec may import at most {} files", kMaxLibraries));
  const Json root = Json::read(path.path());
  check_version(root);
  root.allow_only({"version", "$schema", "library", "imports", "unions", "functions"});
  const Json about = root.at("library");
  about.allow_only({"name", "version"});
  Loaded added{root, nullptr, about.at("name").string(), about.at("version").string(), path.loc()};
  const auto twin = std::find_if(loaded_.begin() + 1, loaded_.end(),
                                 [&](const Loaded& l) { return l.name == added.name; });
  if (twin == loaded_.end()) {
    added.library = std::make_unique<Library>(root, *this);
    return *(by_file_[file] = loaded_.emplace_back(std::move(added)).library.get());
  }
  if (twin->root.dump() != root.dump()) {
    path.fail(std::format(
        "the library '{}' is imported {}\n  {}: version {}, from {}\n  {}: version {}, from {}",
        added.name,
        twin->version == added.version ? "from two files that differ" : "at two versions",
        twin->imported_at, twin->version, twin->root.loc(), added.imported_at, added.version,
        root.loc()));
  }
  return *(by_file_[file] = twin->library.get());
}

}  // namespace ab
