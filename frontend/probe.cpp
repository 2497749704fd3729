#include "frontend/probe.h"

#include <algorithm>
#include <utility>

#include "frontend/role.h"
#include "frontend/tracer.h"

namespace ab {
namespace {

constexpr size_t kMostProbedParts = 16;

thread_local Probing* probing = nullptr;

bool can_probe() {
  return probing && !Tracer::current().session.collates && !Tracer::current().builder.in_elements();
}

void emit_probe(Probe probe, const Values& arguments) {
  ir::Builder& builder = Tracer::current().builder;
  const std::string name = Probing::callback_name(probing->probes.size());
  builder.emit({ir::Opcode::Callback, ssa(arguments), {ir::Value(Type{DType::Bool})}, 0, name});
  probe.loc = builder.loc;
  probing->probes.push_back(std::move(probe));
}

/// The parts of an object that every sample on this path has. A union's payload and a part of a
/// split may be undefined, so they are passed over.
struct ProbedParts {
  explicit ProbedParts(const Object& object) { add(object); }

  void add(const Object& object) {
    if (parts.size() == kMostProbedParts) return;
    if (const Value* value = object.get<Value>()) {
      if (value->is_in_scope()) add({}, *value);
    } else if (const std::optional<Role> role = Role::of(object)) {
      add(*role);
    } else if (const List* items = object.get<List>()) {
      for (const Object& item : *items) add(item);
    } else if (const Compound* record = object.get(Compound::Kind::Record)) {
      for (const Object& entry : record->items) {
        if (entry.list()[0].value().known_integer() == 1) add(entry.list()[1]);
      }
    }
  }

  void add(const Role& role) {
    const auto labels = role.fields.find("labels");
    const bool has_labels = labels != role.fields.end();
    add({role.name, role.format, !role.canvas.empty(), has_labels}, role.data);
    arguments.append_range(role.canvas);
    if (has_labels) arguments.push_back(labels->second.value());
    for (const auto& entry : role.fields) {
      if (Role::of(entry.second)) add(entry.second);
    }
  }

  void add(Probe::Part part, const Value& value) {
    parts.push_back(std::move(part));
    arguments.push_back(value);
    if (!value.known()) data.push_back(value.ssa());
  }

  std::vector<Probe::Part> parts;
  Values arguments;
  ir::Values data;  ///< of the parts that differ by sample
};

void probe_phrase(Probe::Kind kind, const List& phrase) {
  if (!can_probe()) return;
  std::vector<Probe::Word> words(1);
  Values scalars;
  for (const Object& item : phrase) {
    if (const std::string* text = item.get<std::string>()) {
      words.back().text += *text;
    } else if (const List* names = item.get<List>()) {
      for (const Object& name : *names) words.back().names.push_back(name.text("a name"));
    } else {
      scalars.push_back(item.value());
      words.emplace_back();
    }
  }
  emit_probe({.kind = kind, .phrase = std::move(words)}, scalars);
}

}  // namespace

Probing::Probing() : outer_(std::exchange(probing, this)) {}

Probing::~Probing() { probing = outer_; }

void probe(Probe::Kind kind, const std::string& name, const Object& object) {
  if (!can_probe()) return;
  // A condition shows in the turn that it decides.
  const Value* value = object.get<Value>();
  if (kind == Probe::Kind::Step && value && value->type() == Type{DType::Bool}) return;
  ProbedParts found(object);
  // Marking a Mask changes no data, but it is news.
  bool is_new = kind != Probe::Kind::Step || name == Role::kMask;
  for (const ir::Value& data : found.data) is_new |= probing->shown.insert(data).second;
  if (is_new)
    emit_probe({.kind = kind, .name = name, .parts = std::move(found.parts)}, found.arguments);
}

void probe_variable(const std::string& name, const Object& object) {
  const Value* value = object.get<Value>();
  if (!can_probe() || !value || value->known() || !value->is_in_scope()) return;
  const ir::Op* source = Tracer::current().builder.definition(value->ssa());
  if (source && source->kind() != ir::OpClass::Control) probe(Probe::Kind::Step, name, object);
}

void probe_turn(const List& phrase) { probe_phrase(Probe::Kind::Turn, phrase); }

void probe_detail(const List& phrase) { probe_phrase(Probe::Kind::Detail, phrase); }

void probe_trip(const Value& index) { probe_phrase(Probe::Kind::Trip, {"trip ", index}); }

Value probe_draw(const char* name, std::string_view key, const Values& arguments,
                 const Value& drawn) {
  if (!can_probe()) return drawn;
  List phrase{std::string(key) + (key.empty() ? "" : ": ") + name};
  for (const Value& argument : arguments)
    phrase.insert(phrase.end(), {phrase.size() == 1 ? "(" : ", ", argument});
  phrase.insert(phrase.end(), {") = ", drawn});
  probe_detail(phrase);
  if (!drawn.known()) probing->shown.insert(drawn.ssa());
  return drawn;
}

void probe_normalisation(const Values& mean, const Values& std) {
  if (!can_probe()) return;
  Values numbers;
  for (const Values* each : {&mean, &std}) {
    for (size_t c = 0; c < std::max(mean.size(), std.size()); ++c)
      numbers.push_back((*each)[c % each->size()]);
  }
  emit_probe({Probe::Kind::Normalisation}, numbers);
}

}  // namespace ab
