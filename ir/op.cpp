#include "ir/op.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

namespace ab::ir {
namespace {

using Kind = OpClass;

constexpr std::array<OpcodeInfo, static_cast<size_t>(Opcode::Call) + 1> kOpcodes{{
    {"const", Kind::Scalar, 0},        {"add", Kind::Scalar, 2},
    {"sub", Kind::Scalar, 2},          {"mul", Kind::Scalar, 2},
    {"div", Kind::Scalar, 2},          {"floor_div", Kind::Scalar, 2},
    {"mod", Kind::Scalar, 2},          {"min", Kind::Scalar, 2},
    {"max", Kind::Scalar, 2},          {"fma", Kind::Scalar, 3},
    {"neg", Kind::Scalar, 1},          {"abs", Kind::Scalar, 1},
    {"floor", Kind::Scalar, 1},        {"rint", Kind::Scalar, 1},
    {"sqrt", Kind::Scalar, 1},         {"bit_and", Kind::Scalar, 2},
    {"bit_or", Kind::Scalar, 2},       {"bit_xor", Kind::Scalar, 2},
    {"shl", Kind::Scalar, 2},          {"shr", Kind::Scalar, 2},
    {"eq", Kind::Scalar, 2},           {"ne", Kind::Scalar, 2},
    {"lt", Kind::Scalar, 2},           {"le", Kind::Scalar, 2},
    {"select", Kind::Scalar, 3},       {"cast", Kind::Scalar, 1},
    {"bitcast", Kind::Scalar, 1},      {"random", Kind::Scalar, 2},
    {"parameter", Kind::Scalar, 0},    {"undefined", Kind::Scalar, 0},
    {"const_tensor", Kind::Scalar, 0}, {"extent", Kind::Scalar, 1},
    {"load", Kind::Read, -1},          {"filter", Kind::Read, 9},
    {"generate", Kind::Stage, -1},     {"resample", Kind::Stage, 7},
    {"reduce_sum", Kind::Stage, -1},   {"reduce_min", Kind::Stage, -1},
    {"reduce_max", Kind::Stage, -1},   {"histogram", Kind::Stage, -1},
    {"scan", Kind::Stage, 1},          {"check", Kind::Failing, 1},
    {"extern", Kind::Failing, -1},     {"callback", Kind::Failing, -1},
    {"switch", Kind::Control, 1},      {"loop", Kind::Control, -1},
    {"call", Kind::Call, -1},
}};

void collect_captures(const Op& op, ValueSet& seen, Values& found) {
  const auto use = [&](const Values& values) {
    for (const Value& value : values) {
      if (seen.insert(value).second) found.push_back(value);
    }
  };
  use(op.operands);
  for (const Region& region : op.regions) {
    seen.insert(region.args.begin(), region.args.end());
    for (const Op& inner : region.ops) collect_captures(inner, seen, found);
    use(region.yields);
  }
  seen.insert(op.results.begin(), op.results.end());
}

}  // namespace

const OpcodeInfo& info(Opcode code) { return kOpcodes[std::to_underlying(code)]; }

std::optional<Opcode> find_opcode(std::string_view name) {
  for (const auto& [index, opcode] : std::views::enumerate(kOpcodes)) {
    if (opcode.name == name) return static_cast<Opcode>(index);
  }
  return std::nullopt;
}

Type Collate::sample_type(Type batch) {
  batch.shape.erase(batch.shape.begin());
  if (batch.rank() != 3) batch.layout = Layout::Plain;
  return batch;
}

std::vector<Field> result_fields(const Program& program) {
  if (!program.collate) return program.outputs;
  std::vector<Field> fields = program.collate->program.outputs;
  for (Field& field : fields) field.type = Collate::sample_type(field.type);
  return fields;
}

void walk(const Region& region, const std::function<void(const Op&)>& visit) {
  for (const Op& op : region.ops) {
    visit(op);
    for (const Region& inner : op.regions) walk(inner, visit);
  }
}

bool contains(const Op& op, const std::function<bool(const Op&)>& test) {
  if (test(op)) return true;
  for (const Region& region : op.regions) {
    for (const Op& inner : region.ops) {
      if (contains(inner, test)) return true;
    }
  }
  return false;
}

bool can_fail(const Op& op) {
  return contains(op, [](const Op& inner) {
    return inner.kind() == Kind::Failing || (inner.callee && inner.callee->summary.can_fail);
  });
}

Summary summarize(const Region& region) {
  Summary total;
  const auto add = [&](const Summary& part, int deeper) {
    total.ops = std::min<int64_t>(total.ops + part.ops, INT32_MAX);
    total.depth = std::max(total.depth, part.depth + deeper);
    total.can_fail |= part.can_fail;
    total.has_tensors |= part.has_tensors;
  };
  total.has_tensors = std::ranges::any_of(region.args, &Value::is_tensor);
  for (const Op& op : region.ops) {
    add({1, 0, op.kind() == Kind::Failing,
         op.kind() == Kind::Stage || std::ranges::any_of(op.results, &Value::is_tensor)},
        0);
    for (const Region& inner : op.regions) add(summarize(inner), 1);
    if (op.callee) add(op.callee->summary, 0);
  }
  return total;
}

std::vector<const Function*> functions(const Region& region) {
  std::vector<const Function*> found;
  std::unordered_set<const Function*> seen;
  const std::function<void(const Op&)> visit = [&](const Op& op) {
    if (!op.callee || !seen.insert(op.callee.get()).second) return;
    walk(op.callee->body, visit);
    found.push_back(op.callee.get());
  };
  walk(region, visit);
  return found;
}

ValueMap<Scalar> constants(const Region& region) {
  ValueMap<Scalar> found;
  const auto visit = [&](const Op& op) {
    if (op.code == Opcode::Const) found.emplace(op.result(), op.number);
  };
  walk(region, visit);
  for (const Function* function : functions(region)) walk(function->body, visit);
  return found;
}

Loc called_from(const Loc& inside, const Loc& call) { return inside + "\n  called from " + call; }

Values captures(const Op& op) {
  ValueSet seen;
  Values found;
  collect_captures(op, seen, found);
  return found;
}

ValueSet used_by(const Region& region) {
  ValueSet used(region.yields.begin(), region.yields.end());
  for (const Op& op : region.ops) {
    for (const Value& value : captures(op)) used.insert(value);
  }
  return used;
}

Values domain_indices(const Op& generate, const Op& load) {
  Values indices(load.operands.begin() + 1, load.operands.end());
  if (generate.number != kUnstacked) indices.erase(indices.begin() + generate.number);
  return indices;
}

}  // namespace ab::ir
