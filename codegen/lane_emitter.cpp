#include "codegen/lane_emitter.h"

#include <algorithm>
#include <format>
#include <utility>

#include "ir/formatting.h"

namespace ab::codegen {

using ir::Op;
using ir::Opcode;
using ir::Value;
using ir::Values;

std::string vector_type(DType dtype) {
  if (info(dtype).size == 8) return is_float(dtype) ? "vf64" : "vi64";
  return dtype == DType::F32 ? "vf32" : "vi32";
}

void LaneEmitter::find_varying(const ir::Region& region) {
  const auto differs = [&](const Op& op) {
    return keys_vary_ && (op.code == Opcode::Random || op.code == Opcode::Check);
  };
  for (const Op& op : region.ops) {
    if (std::ranges::none_of(ir::captures(op), [&](const Value& v) { return varies(v); }) &&
        !ir::contains(op, differs))
      continue;
    varying_.insert(op.results.begin(), op.results.end());
    if (op.code == Opcode::Loop) varying_.insert(op.body().args.begin() + 1, op.body().args.end());
    for (const ir::Region& inner : op.regions) find_varying(inner);
  }
}

bool LaneEmitter::is_masked(const Op& op) const {
  if (op.code == Opcode::Switch) return varies(op.operands[0]);
  // A loop that can fail must stop once its lanes have.
  return varies(op.operands[0]) || varies(op.body().yields[0]) || (keys_vary_ && ir::can_fail(op));
}

std::string LaneEmitter::lanes(const Value& value) {
  return varies(value) ? use(value) : "splat(" + use(value) + ')';
}

std::string LaneEmitter::type_of(const Value& value) const {
  return varies(value) ? vector_type(value.dtype()) : c_type(value.type());
}

std::string LaneEmitter::as(const Value& source, const Value& target) {
  return varies(target) ? lanes(source) : use(source);
}

std::string LaneEmitter::load(const Op&) { throw InternalError("these lanes cannot load"); }

std::string LaneEmitter::lane_offsets(const Value& tensor, const Values& indices) {
  // Leading indices that all lanes share are combined as scalars.
  const auto first_varying =
      std::ranges::find_if(indices, [&](const Value& v) { return varies(v); });
  std::string text = "splat(" + offset(tensor, use(Values(indices.begin(), first_varying))) + ')';
  for (size_t axis = first_varying - indices.begin(); axis < indices.size(); ++axis) {
    text = std::format("add(mul({}, splat({})), {})", text, extent(tensor, axis),
                       lanes(indices[axis]));
  }
  return text;
}

void LaneEmitter::emit(const Op& op) {
  if (op.kind() == ir::OpClass::Control && is_masked(op)) {
    annotate(op);
    return op.code == Opcode::Switch ? masked_switch(op) : masked_loop(op);
  }
  if (op.kind() == ir::OpClass::Control || op.results.empty() || !varies(op.result()))
    return Emitter::emit(op);
  annotate(op);
  if (op.code == Opcode::Load) {
    define(op.result(), load(op));
    return;
  }
  std::vector<std::string> in;
  if (op.code == Opcode::Random) in.push_back(keys_);
  for (const Value& operand : op.operands) in.push_back(lanes(operand));
  std::string function(info(op.code).name);
  if (op.code == Opcode::Bitcast) function += '<' + type_of(op.result()) + '>';
  if (op.code == Opcode::Cast) {
    function = std::format("cast_lanes<{}, {}>", c_type(op.result().type()),
                           c_type(op.operands[0].type()));
  }
  define(op.result(), std::format("{}({})", function, join_formatted(in, ", ")));
}

void LaneEmitter::blend(const Op& op, const Values& yields, size_t first) {
  for (size_t i = 0; i < op.results.size(); ++i) {
    line("{0} = select({1}, {2}, {0});", use(op.results[i]), mask_, lanes(yields[first + i]));
  }
}

void LaneEmitter::masked_switch(const Op& op) {
  for (const Value& result : op.results) line("{} {} = {{}};", type_of(result), name(result));
  for (size_t arm = 0; arm < op.regions.size(); ++arm) {
    const std::string chosen = temporary();
    line("const vi32 {} = {} & (vu32({}) {} {});", chosen, mask(), use(op.operands[0]),
         arm + 1 < op.regions.size() ? "==" : ">=", arm);
    open(std::format("if (any({}))", chosen));
    const std::string outer = std::exchange(mask_, chosen);
    emit(op.regions[arm]);
    blend(op, op.regions[arm].yields, 0);
    mask_ = outer;
    close();
  }
}

void LaneEmitter::masked_loop(const Op& op) {
  const ir::Region& body = op.body();
  declare_carried(op);
  const std::string running = temporary();
  line("vi32 {} = {};", running, mask());
  const std::string trip = name(body.args[0]);
  open(std::format("for (i32 {0} = 0; any({1} &= alive & ({0} < {2})); ++{0})", trip, running,
                   lanes(op.operands[0])));
  const std::string outer = std::exchange(mask_, running);
  begin_trip(op);
  emit(body);
  blend(op, body.yields, 1);
  line("{} &= {};", running, lanes(body.yields[0]));
  mask_ = outer;
  close();
}

}  // namespace ab::codegen
