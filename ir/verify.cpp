#include "ir/verify.h"

#include <algorithm>
#include <format>
#include <span>

namespace ab::ir {
namespace {

using enum Opcode;

bool is(const Value& value, DType dtype, int rank = 0) {
  return value.dtype() == dtype && value.type().rank() == rank;
}

bool all_are(std::span<const Value> values, DType dtype) {
  return std::all_of(values.begin(), values.end(), [&](const Value& v) { return is(v, dtype); });
}

bool fit(std::span<const Value> targets, std::span<const Value> sources) {
  return std::equal(targets.begin(), targets.end(), sources.begin(), sources.end(),
                    [](const Value& a, const Value& b) { return a.type().accepts(b.type()); });
}

bool arithmetic_is_valid(const Op& op) {
  const DType from = op.operands.back().dtype();
  const Value& result = op.result();
  const std::span<const Value> operands(op.operands);
  if (result.is_tensor() || !all_are(operands.subspan(op.code == Select), from)) return false;
  if (op.code == Cast) return true;
  const bool wide = has_arithmetic(from);
  if (op.code == Bitcast)
    return wide && has_arithmetic(result.dtype()) && info(from).size == info(result.dtype()).size;
  if (is_comparison(op.code)) return wide && is(result, DType::Bool);
  if (result.dtype() != from) return false;
  if (op.code == Select) return is(operands[0], DType::Bool);
  if (op.code == And || op.code == Or || op.code == Xor) {
    return from == DType::Bool || (wide && is_integer(from));
  }
  if (op.code == Shl || op.code == Shr) return wide && is_integer(from);
  if (op.code == Div || op.code == Fma || (op.code >= Floor && op.code <= Sqrt)) {
    return wide && is_float(from);
  }
  return wide;
}

bool domain_is_valid(const Op& op) {
  const Region& body = op.body();
  const Type& type = op.result().type();
  const int rank = static_cast<int>(op.operands.size()),
            depth = static_cast<int>(body.yields.size());
  if (!all_are(op.operands, DType::I32) || !fit(body.args, op.operands) || depth == 0) return false;
  const DType element = body.yields[0].dtype();
  if (!all_are(body.yields, element)) return false;
  if (op.code == Generate) {
    if (type.dtype != element || type.is_scalar()) return false;
    if (op.number == kUnstacked) return depth == 1 && type.rank() == rank;
    return type.rank() == rank + 1 && op.number >= 0 && op.number <= rank &&
           type.shape[op.number] == depth;
  }
  if (op.code == Histogram) {
    return element == DType::I32 && op.number > 0 && is(op.result(), DType::I32, 2) &&
           type.shape[0] == depth && type.shape[1] == op.number;
  }
  return (element == DType::I32 || element == DType::I64) &&
         is(op.result(), op.code == ReduceSum ? DType::I64 : element);
}

bool resample_is_valid(const Op& op) {
  const Values& in = op.operands;
  for (const int table : {1, 4}) {
    if (!is(in[table], DType::I32, 1) || !is(in[table + 1], DType::I32, 1) ||
        !is(in[table + 2], DType::F32, 2)) {
      return false;
    }
  }
  return in[0].type().rank() == 3 && in[0].type().shape[2] != kDynamic &&
         is(op.result(), in[0].dtype(), 3) && op.result().type().shape[2] == in[0].type().shape[2];
}

bool filter_is_valid(const Op& op) {
  const Values& in = op.operands;
  return in[0].type().rank() == 3 && in[0].type().shape[2] == std::ssize(op.results) &&
         all_are(op.results, DType::F32) && is(in[3], DType::F32, 2) && is(in[7], DType::F32, 2) &&
         all_are(Values{in[1], in[2], in[4], in[5], in[6], in[8]}, DType::I32);
}

bool loop_is_valid(const Op& op) {
  const Region& body = op.body();
  if (op.operands.empty() || body.yields.empty() || !is(op.operands[0], DType::I32)) return false;
  const auto carried = [](const Values& values) { return std::span(values).subspan(1); };
  return fit(body.args, op.operands) && is(body.yields[0], DType::Bool) &&
         fit(carried(body.args), carried(body.yields)) && fit(op.results, carried(body.args));
}

bool is_valid(const Op& op) {
  const Values& in = op.operands;
  const int arity = info(op.code).arity;
  if (arity >= 0 && std::ssize(in) != arity) return false;
  if (op.code == Switch) {
    return is(in[0], DType::I32) && !op.regions.empty() &&
           std::all_of(op.regions.begin(), op.regions.end(), [&](const Region& arm) {
             return arm.args.empty() && fit(op.results, arm.yields);
           });
  }
  if (op.regions.size() != (has_domain(op.code) || op.code == Loop ? 1 : 0)) return false;
  if ((op.code == Call) != (op.callee != nullptr)) return false;
  if ((op.code == ConstTensor) != (op.data != nullptr)) return false;
  if (op.code == Call)
    return fit(op.callee->body.args, in) && fit(op.results, op.callee->body.yields);
  if (op.code == Loop) return loop_is_valid(op);
  if (op.code == Filter) return filter_is_valid(op);
  if (op.code == Check) return op.results.empty() && is(in[0], DType::Bool);
  if (op.code == Extern) {
    return in.size() == 1 && (op.results.size() == 1 || op.results.size() == 5) &&
           op.result().type().rank() == 3 && all_are(std::span(op.results).subspan(1), DType::I32);
  }
  if (op.results.size() != 1) return false;
  if (is_arithmetic(op.code)) return arithmetic_is_valid(op);
  if (has_domain(op.code)) return domain_is_valid(op);
  const Value& result = op.result();
  // clang-format off
  switch (op.code) {
    case Const: case Opcode::Parameter: return !result.is_tensor();
    case ConstTensor:
      return result.is_tensor() && result.type().is_static() &&
             result.type().bytes() == std::ssize(*op.data);
    case Random: return all_are(in, DType::I64) && is(result, DType::I64);
    case Extent: return op.number >= 0 && op.number < in[0].type().rank() && is(result, DType::I32);
    case Load:
      return in.size() > 1 && in[0].type().rank() + 1 == std::ssize(in) &&
             all_are(std::span(in).subspan(1), DType::I32) && is(result, in[0].dtype());
    case Callback: return true;
    case Resample: return resample_is_valid(op);
    case Scan: return in[0].is_tensor() && in[0].dtype() == DType::I32 && fit(op.results, in);
    default: return result.is_tensor();
  }
  // clang-format on
}

class Verifier {
 public:
  void region(const Region& region, bool in_elements) {
    define(region.args);
    for (const Op& op : region.ops) {
      const auto require = [&](bool holds, std::string_view problem) {
        if (!holds)
          throw InternalError(std::format("{}: {} {}", op.loc, info(op.code).name, problem));
      };
      use(op.operands);
      require(is_valid(op), "has the wrong operands, results or regions");
      require(!in_elements ||
                  (op.kind() != OpClass::Stage && op.kind() != OpClass::Failing && !op.callee),
              "is inside the body of a stage");
      for (const Region& inner : op.regions)
        this->region(inner, in_elements || has_domain(op.code));
      define(op.results);
    }
    use(region.yields);
    for (const Value& arg : region.args) visible_.erase(arg);
    for (const Op& op : region.ops) {
      for (const Value& result : op.results) visible_.erase(result);
    }
  }

 private:
  void define(const Values& values) {
    for (const Value& value : values) {
      if (!defined_.insert(value).second) throw InternalError("a value is defined twice");
      visible_.insert(value);
    }
  }

  void use(const Values& values) const {
    for (const Value& value : values) {
      if (!visible_.contains(value)) throw InternalError("a value is used out of scope");
    }
  }

  ValueSet defined_, visible_;
};

bool describes(const std::vector<Field>& fields, const Values& values) {
  return std::equal(fields.begin(), fields.end(), values.begin(), values.end(),
                    [](const Field& f, const Value& v) { return f.type.accepts(v.type()); });
}

}  // namespace

void verify(const Program& program) {
  Verifier().region(program.body, false);
  for (const Function* function : functions(program.body)) Verifier().region(function->body, false);
  walk(program.body, [&](const Op& op) {
    if (op.code != Opcode::Parameter) return;
    if (op.number < 0 || op.number >= std::ssize(program.parameters) ||
        program.parameters[op.number].dtype != op.result().dtype()) {
      throw InternalError("there is no such parameter");
    }
  });
  if (!describes(program.inputs, program.body.args) ||
      !describes(program.outputs, program.body.yields)) {
    throw InternalError("the program's body does not match its inputs and outputs");
  }
}

}  // namespace ab::ir
