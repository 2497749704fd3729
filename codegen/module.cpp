#include "codegen/module.h"

#include <algorithm>
#include <format>

namespace ab::codegen {

using Kind = Binding::Kind;

Module::Module(const Plan& lowered, Style chosen)
    : plan(lowered), style(chosen), constants(ir::constants(lowered.program->body)) {
  for (const ir::Op* op : plan.failures) failure_indices_.emplace(op, failure_indices_.size());
}

Binding Module::column(const ir::Value& value) {
  const ir::Values& fields = plan.program->body.args;
  const int field = std::ranges::find(fields, value) - fields.begin();
  if (field < std::ssize(fields)) return {Kind::Field, field};
  const auto [entry, is_new] = spill_indices.emplace(value, spills.size());
  if (is_new) spills.push_back(value);
  return {Kind::Spill, entry->second};
}

std::string Module::status(const ir::Op& op) const {
  return op.code == ir::Opcode::Check && op.number == ir::kDrop
             ? "kDropped"
             : std::to_string(failure_indices_.at(&op) + 1);
}

std::string Unit::word(Kind kind, int index) {
  const size_t position = std::ranges::find(table, Binding{kind, index}) - table.begin();
  if (position == table.size()) table.push_back({kind, index});
  return std::format("table[{}]", position);
}

std::string Unit::sample_key(std::format_string<std::string> id,
                             std::format_string<std::string> occurrence) {
  const std::string seed = word(Kind::Seed), epoch = word(Kind::Epoch),
                    ids = std::format(id, word(Kind::Ids));
  return std::format("sample_key({}, u32({}), {}, {})", seed, epoch, ids,
                     std::format(occurrence, word(Kind::Occurrences)));
}

std::string Unit::add_function(const std::string& head, const std::string& stem,
                               const std::string& tail) {
  const auto [entry, is_new] =
      names_by_tail_.emplace(tail, std::format("{}_f{}", stem, names_by_tail_.size()));
  if (is_new) functions += head + ' ' + entry->second + tail + '\n';
  return entry->second;
}

bool draws(const Node& node) {
  return std::ranges::any_of(node.steps, [](const Step& step) {
    return (step.part == Step::Part::Whole || step.part == Step::Part::Fill) &&
           ir::contains(*step.op, [](const ir::Op& op) {
             return op.code == ir::Opcode::Random || op.callee;
           });
  });
}

}  // namespace ab::codegen
