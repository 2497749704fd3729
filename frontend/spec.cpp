#include "frontend/spec.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "frontend/collate.h"
#include "frontend/library.h"
#include "frontend/probe.h"
#include "frontend/scope.h"
#include "frontend/tensor.h"
#include "ir/hexadecimal.h"
#include "ir/text.h"

namespace ab {
namespace {

constexpr int64_t kDefaultBatchSize = 64;

/// The output "_" stands for several if it is a record, or a list that is not a vector.
Keywords spread(const std::string& name, const Object& output) {
  Keywords parts;
  const auto is_scalar = [](const Object& x) { return x.get<Value>() && x.value().rank() == 0; };
  if (name == "_" && output.get<List>() && !std::ranges::all_of(output.list(), is_scalar)) {
    for (const Object& item : output.list())
      parts.emplace_back('_' + std::to_string(parts.size()), item);
  } else if (const Compound* record = output.get(Compound::Kind::Record); record && name == "_") {
    for (const std::string& key : record->labels) parts.emplace_back(key, get(output, key));
  } else {
    parts.emplace_back(name, output);
  }
  return parts;
}

/// Each field becomes a variable and an entry of the record `optional`. One that comes with a field
/// "name?" is there only where that is true.
void add_fields(const std::vector<ir::Field>& fields, const Values& values, const Loc& loc,
                Scope& scope) {
  std::map<std::string, Value> named;
  for (const auto& [field, value] : std::views::zip(fields, values))
    named.emplace(field.name, value);
  std::vector<std::string> names;
  List entries;
  for (const auto& [name, value] : named) {
    if (name.ends_with('?')) continue;
    const auto present = named.find(name + '?');
    names.push_back(name);
    entries.emplace_back(List{present == named.end() ? Value(true) : present->second, value});
    present == named.end() ? scope.set(name, value, loc)
                           : scope.set_optional(name, present->second, value, loc);
  }
  if (!named.contains("optional"))
    scope.set("optional", {Compound::Kind::Record, std::move(names), std::move(entries)}, loc);
}

void add_parameters(const Json& section, const std::vector<ir::Field>& fields, Scope& scope) {
  for (const auto& [name, node] : section.members()) {
    if (!is_name(name)) node.fail("a parameter's name has only letters, digits and underscores");
    if (name != "sample_id" && std::ranges::contains(fields, name, &ir::Field::name))
      node.fail("the source has a field of this name");
    const At at(node.loc());
    scope.set(name, parameter(name, parse_term(node)(scope).scalar("a parameter's default")),
              node.loc());
  }
}

void add_constants(const Json& section, const std::vector<ir::Field>& fields, Scope& scope) {
  for (const auto& [name, node] : section.members()) {
    if (!is_name(name)) node.fail("a constant's name has only letters, digits and underscores");
    if (std::ranges::contains(fields, name, &ir::Field::name))
      node.fail("the source has a field of this name");
    node.allow_only({"type", "hex"});
    const std::optional<Type> type = ir::parse_type(node.at("type").string());
    if (!type) node.at("type").fail("expected a type, such as float32[80,201]");
    std::optional<std::string> bytes = decode_hexadecimal(node.at("hex").string());
    if (!bytes) node.at("hex").fail("expected two hexadecimal digits for each byte");
    const At at(node.loc());
    scope.set(name, make_constant(*type, *std::move(bytes)), node.loc());
  }
}

}  // namespace

Spec::Spec(Json root) : root_(std::move(root)) {
  if (root_.find("version")) check_version(root_);
  if (root_.find("library")) root_.fail("this is a library; import it from a spec");
  root_.allow_only({"version", "$schema", "source", "decode", "batch_size", "parameters",
                    "constants", "imports", "unions", "functions", "steps", "outputs", "collate"});
  if (const std::optional<Json> collate = root_.find("collate"))
    collate->allow_only({"steps", "outputs"});
  check_version(root_);
  batch_size();
}

size_t Spec::batch_size() const {
  const std::optional<Json> size = root_.find("batch_size");
  return size ? size->integer(1, kMaxElements) : kDefaultBatchSize;
}

ir::Program Spec::trace(const std::vector<ir::Field>& fields, const Registry& registry) const {
  const DefaultFloatScope numpy_floats(DType::F64);
  Libraries libraries(root_, registry);
  // Traces the spec's own steps and outputs, or those of its collate section.
  const auto stage = [&](const Json& section, const std::function<void(Scope&)>& add_variables) {
    Tracer::current().session.spec_version = root_.at("version").integer(1, kSpecVersion);
    const Steps steps = parse_steps(section.find("steps"), {.in_loop = false});
    Scope scope(libraries.main());
    if (const std::optional<Json> parameters = root_.find("parameters"))
      add_parameters(*parameters, fields, scope);
    if (const std::optional<Json> constants = root_.find("constants"))
      add_constants(*constants, fields, scope);
    add_variables(scope);
    returning([&] { return steps(scope), Object(); });
    Keywords outputs;
    for (const auto& [name, node] : section.at("outputs").members()) {
      if (!is_name(name)) node.fail("an output's name has only letters, digits and underscores");
      const At at(node.loc());
      for (const auto& [part, output] : spread(name, parse_term(node)(scope))) {
        const DefaultFloatScope plain_outputs(DType::F32);
        outputs.emplace_back(part, RaggedBatch::of(output) ? output : output.value("an output"));
        probe(Probe::Kind::Output, part, output.get<List>() ? outputs.back().second : output);
      }
    }
    if (outputs.empty()) section.at("outputs").fail("there must be at least one output");
    return outputs;
  };
  const auto body = [&](const Values& values) {
    const auto given = [&](Scope& scope) {
      add_fields(fields, values, root_.loc() + ": source", scope);
    };
    NamedValues outputs;
    for (const auto& [name, output] : stage(root_, given))
      outputs.emplace_back(name, output.value());
    return outputs;
  };
  ir::Program program = ab::trace(fields, body, root_.loc());
  const std::optional<Json> collate = root_.find("collate");
  if (!collate) return program;
  const auto batch_body = [&](const Keywords& batch) {
    return stage(*collate, [&](Scope& scope) {
      for (const auto& [name, object] : batch) scope.set(name, object, root_.at("outputs").loc());
    });
  };
  return with_collate(std::move(program), batch_body, collate->loc());
}

}  // namespace ab
