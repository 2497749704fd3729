#include <format>
#include <iomanip>
#include <sstream>

#include "ir/evaluate.h"
#include "ir/formatting.h"
#include "ir/hexadecimal.h"
#include "ir/text.h"

namespace ab::ir {
namespace {

void number(const Region& region, ValueMap<int>& numbers) {
  for (const Value& arg : region.args) numbers.emplace(arg, numbers.size());
  for (const Op& op : region.ops) {
    for (const Value& result : op.results) numbers.emplace(result, numbers.size());
    for (const Region& inner : op.regions) number(inner, numbers);
  }
}

class Printer {
 public:
  explicit Printer(const Program& program) : numbers_(number_values(program)) {
    for (const Parameter& parameter : program.parameters) {
      out_ << "parameter " << std::quoted(parameter.name) << ' ' << info(parameter.dtype).short_name
           << ' ' << scalar(parameter.dtype, parameter.fallback) << '\n';
    }
    for (const Function* function : functions(program.body)) {
      out_ << "function " << std::quoted(function->name);
      print(function->body, "");
      out_ << '\n';
    }
    out_ << "program";
    fields(program.inputs, program.body.args);
    out_ << " {\n";
    for (const Op& op : program.body.ops) print(op, "  ");
    out_ << "  return ";
    fields(program.outputs, program.body.yields);
    out_ << "\n}\n";
  }

  std::string text() const { return out_.str(); }

 private:
  static std::string scalar(DType dtype, Scalar value) {
    if (dtype == DType::F64) return format_float(to_double(dtype, value));
    if (dtype == DType::U64) return std::to_string(static_cast<uint64_t>(value));
    return is_float(dtype) ? format_float(to_float(value)) : std::to_string(value);
  }

  void print(const Region& region, const std::string& indent) {
    out_ << " {" << (region.args.empty() ? "" : '(' + list(region.args, true) + ')') << '\n';
    for (const Op& inner : region.ops) print(inner, indent + "  ");
    out_ << indent << "  yield (" << list(region.yields, false) << ")\n" << indent << '}';
  }

  void fields(const std::vector<Field>& fields, const Values& values) {
    out_ << '(';
    for (size_t i = 0; i < fields.size(); ++i) {
      out_ << (i ? ", " : "") << std::quoted(fields[i].name) << " %" << numbers_.at(values[i])
           << ": " << ab::to_string(fields[i].type);
    }
    out_ << ')';
  }

  std::string list(const Values& values, bool typed) const {
    std::string text;
    for (const Value& value : values) {
      text += std::format("{}%{}", text.empty() ? "" : ", ", numbers_.at(value));
      if (typed) text += ": " + ab::to_string(value.type());
    }
    return text;
  }

  void print(const Op& op, const std::string& indent) {
    out_ << indent << list(op.results, true) << (op.results.empty() ? "" : " = ")
         << info(op.code).name;
    if (op.code == Opcode::Const) {
      out_ << ' ' << scalar(op.result().dtype(), op.number);
    } else if (op.number != 0 || op.code == Opcode::Parameter || op.code == Opcode::Extent ||
               op.code == Opcode::Generate) {
      out_ << ' ' << op.number;
    }
    if (op.callee) out_ << ' ' << std::quoted(op.callee->name);
    if (op.data) out_ << ' ' << std::quoted(encode_hexadecimal(*op.data));
    if (!op.text.empty()) out_ << ' ' << std::quoted(op.text);
    if (op.code != Opcode::Const) out_ << " (" << list(op.operands, false) << ')';
    for (const Region& region : op.regions) print(region, indent);
    out_ << '\n';
  }

  ValueMap<int> numbers_;
  std::ostringstream out_;
};

}  // namespace

ValueMap<int> number_values(const Program& program) {
  ValueMap<int> numbers;
  number(program.body, numbers);
  for (const Function* function : functions(program.body)) number(function->body, numbers);
  return numbers;
}

std::string to_string(const Program& program) { return Printer(program).text(); }

}  // namespace ab::ir
