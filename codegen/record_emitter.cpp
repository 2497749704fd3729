#include "codegen/record_emitter.h"

#include <algorithm>
#include <format>

#include "codegen/lane_emitter.h"

namespace ab::codegen {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;
using Kind = Binding::Kind;

class RecordEmitter : public LaneEmitter {
 public:
  explicit RecordEmitter(Unit& unit) : LaneEmitter(unit), program_(*unit.module.plan.program) {
    keys_ = "keys";
    keys_vary_ = true;
    varying_.insert(program_.body.args.begin(), program_.body.args.end());
    find_varying(program_.body);
  }

  std::string function(const Node& node) {
    open("AB_FN void run_samples(const u64* __restrict table, i32 s, i32 active)");
    line("vi32 alive = iota() < active, status = {{}};");
    if (draws(node)) {
      line("const vi64 keys = {};",
           unit_.sample_key("load_rows(at<i64>({}) + s, active)",
                            "{0} ? load_rows(at<i32>({0}) + s, active) : vi32{{}}"));
    }
    for (const Step& step : node.steps) {
      step.op ? emit(*step.op) : store(step.output, {program_.body.yields[step.output]});
    }
    line("store_rows(at<i32>({}) + s, 1, active, status);", unit_.word(Kind::Status));
    close();
    return text_;
  }

 private:
  /// The first of these samples' entries in a column.
  std::string rows(const Type& type, Binding column) {
    return std::format("at<{}>({}) + i64(s) * {}", c_type({type.dtype}),
                       unit_.word(column.kind, column.index), type.bytes() / info(type.dtype).size);
  }

  std::string import(const Value& field) override {
    return define(field, std::format("load_rows({}, active)",
                                     rows(field.type(), unit_.module.column(field))));
  }

  std::string load(const Op& op) override {
    const Value& field = op.operands[0];
    return std::format("gather_rows({}, {}, active, {})",
                       rows(field.type(), unit_.module.column(field)),
                       elements(field, 0, field.type().rank()),
                       lane_offsets(field, {op.operands.begin() + 1, op.operands.end()}));
  }

  void store(int output, const ir::Values& entries) {
    const std::string first = rows(program_.outputs[output].type, {Kind::Output, output});
    for (size_t i = 0; i < entries.size(); ++i) {
      line("store_rows({} + {}, {}, active, {});", first, i, entries.size(), lanes(entries[i]));
    }
  }

  using LaneEmitter::emit;
  void emit(const Op& op) override {
    if (op.code == Opcode::Check) {
      annotate(op);
      const std::string ends = temporary();
      line("const vi32 {} = {} & ~{};", ends, mask(), lanes(op.operands[0]));
      line("status = select({}, splat({}), status);", ends, unit_.module.status(op));
      line("alive &= ~{};", ends);
    } else if (op.code == Opcode::Generate) {
      emit(op.body());
      store(std::ranges::find(program_.body.yields, op.result()) - program_.body.yields.begin(),
            op.body().yields);
    } else {
      LaneEmitter::emit(op);
    }
  }

  const ir::Program& program_;
};

}  // namespace

std::string emit_record_function(Unit& unit, const Node& node) {
  return RecordEmitter(unit).function(node);
}

}  // namespace ab::codegen
