#include "frontend/collate.h"

#include <algorithm>
#include <format>

#include "frontend/control.h"
#include "frontend/tensor.h"
#include "ir/output_types.h"

namespace ab {
namespace {

Type batch_of(const ir::Field& output) {
  Type type = output.type;
  if (type.rank() == kMaxRank) {
    throw CompileError("", std::format("a batch of output '{}' would have more than {} axes",
                                       output.name, kMaxRank));
  }
  type.shape.insert(type.shape.begin(), kDynamic);
  return type;
}

}  // namespace

RaggedBatch::operator Object() const {
  return {Compound::Kind::Ragged, {}, {samples, padded, extents}};
}

std::optional<RaggedBatch> RaggedBatch::of(const Object& object) {
  const Compound* parts = object.get(Compound::Kind::Ragged);
  if (!parts) return std::nullopt;
  return RaggedBatch{parts->items[0].value(), parts->items[1].value(), parts->items[2].value()};
}

ir::Program with_collate(ir::Program program, const std::function<Keywords(const Keywords&)>& body,
                         const Where& where) {
  using Form = ir::Collate::Form;
  const ir::OutputTypes types(program);
  ir::Collate collate;
  std::vector<ir::Field> fields;
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    const ir::Field& output = program.outputs[i];
    const auto add = [&](Form form, std::string_view suffix, Type type) {
      collate.sources.push_back({output.name, form});
      fields.push_back({output.name + std::string(suffix), std::move(type)});
    };
    if (types.is_dense(i)) {
      add(Form::Dense, "", batch_of(output));
      continue;
    }
    const auto axes = static_cast<int32_t>(std::ranges::count(output.type.shape, kDynamic));
    add(Form::Ragged, "", batch_of(output));
    add(Form::Padded, ".padded", batch_of(output));
    add(Form::Extents, ".extents", {DType::I32, {kDynamic, axes}});
  }
  const auto traced_body = [&](const Values& in) {
    Session& session = Tracer::current().session;
    session.collates = true;
    session.parameters = program.parameters;
    Keywords batch;
    for (size_t i = 0; i < in.size(); ++i) {
      const auto& [name, form] = collate.sources[i];
      if (form == Form::Dense) batch.emplace_back(name, in[i]);
      if (form == Form::Ragged) batch.emplace_back(name, RaggedBatch{in[i], in[i + 1], in[i + 2]});
    }
    NamedValues outputs;
    for (const auto& [name, object] : body(batch)) {
      const std::string what = std::format("output '{}' of collate", name);
      const std::optional<RaggedBatch> ragged = RaggedBatch::of(object);
      const Value value = ragged ? ragged->samples : object.value(what);
      if (ragged && std::ranges::none_of(in, [&](const Value& x) { return x.is_same(value); }))
        refuse(what +
               " is ragged, so it cannot come from a branch or a function\n  help: use pad_batch");
      const std::string rule = what + " must have the batch as its first axis";
      if (value.rank() == 0) refuse(rule + ", not be a scalar");
      require(extent(value, 0) == extent(in[0], 0), rule);
      outputs.emplace_back(name, value);
    }
    return outputs;
  };
  collate.program = trace(fields, traced_body, where);
  program.parameters = collate.program.parameters;
  program.collate = std::make_shared<const ir::Collate>(std::move(collate));
  return program;
}

}  // namespace ab
