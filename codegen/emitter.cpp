#include "codegen/emitter.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <format>
#include <ranges>

#include "ir/formatting.h"

namespace ab::codegen {

using ir::Op;
using ir::Opcode;
using ir::Value;

std::string c_type(const Type& type) {
  return type.is_scalar() ? std::string(info(type.dtype).short_name) : "View";
}

std::string literal(DType dtype, ir::Scalar value) {
  if (dtype == DType::Bool) return value ? "true" : "false";
  if (is_half(dtype))
    return std::format("cast<{}>({})", c_type({dtype}), literal(DType::F32, value));
  if (is_float(dtype)) {
    const bool is_double = dtype == DType::F64;
    const double real = ir::to_double(dtype, value);
    if (!std::isfinite(real)) {
      return std::format("bitcast<{}>({})", c_type({dtype}),
                         literal(is_double ? DType::I64 : DType::I32, value));
    }
    std::string digits = is_double ? format_float(real) : format_float(ir::to_float(value));
    if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
    return is_double ? digits : digits + 'f';
  }
  const bool small = value > INT32_MIN && value <= INT32_MAX;
  if (dtype == DType::I32 && small) return std::to_string(value);
  if (small) return std::format("{}({})", c_type({dtype}), value);
  return std::format("{}({:#x}ull)", c_type({dtype}), static_cast<uint64_t>(value));
}

void Emitter::open(const std::string& head) {
  line("{}{}{{", head, head.empty() ? "" : " ");
  scopes_.emplace_back();
}

void Emitter::close() {
  scopes_.pop_back();
  line("}}");
}

std::string Emitter::import(const Value&) { throw InternalError("a value has no name"); }

std::string Emitter::as(const Value& source, const Value&) { return use(source); }

std::string Emitter::use(const Value& value) {
  if (const auto known = constants_.find(value); known != constants_.end()) {
    return literal(value.dtype(), known->second);
  }
  for (const Scope& scope : scopes_) {
    if (const auto entry = scope.names.find(value); entry != scope.names.end())
      return entry->second;
  }
  return import(value);
}

std::vector<std::string> Emitter::use(const ir::Values& values) {
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const Value& value : values) texts.push_back(use(value));
  return texts;
}

std::string Emitter::stem(const std::string& users_name, const std::string& fallback) const {
  constexpr size_t kLongest = 40;
  std::string letters;
  for (const unsigned char c : users_name.substr(0, kLongest)) {
    if (c < 128 && (letters.empty() ? std::isalpha(c) : std::isalnum(c) || c == '_'))
      letters += static_cast<char>(c);
  }
  return unit_.module.style == Style::Plain || letters.empty() ? fallback : letters;
}

std::string Emitter::name(const Value& value) {
  const std::string prefix = stem(value.name(), "");
  return scopes_.back().names[value] = prefix.empty() ? temporary() : prefix + '_' + temporary();
}

void Emitter::annotate(const Op& op) {
  if (unit_.module.style == Style::Plain || op.loc == annotated_) return;
  std::string text = annotated_ = op.loc;
  // Nothing may end the comment or splice the next line onto it.
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == '\\' || c == '?'; }, ' ');
  line("// {}", text);
}

std::string Emitter::define(const Value& value, const std::string& expression) {
  std::string variable = name(value);
  line("const {} {} = {};", type_of(value), variable, expression);
  return variable;
}

std::string Emitter::shared(const std::string& type, const std::string& expression) {
  for (const Scope& scope : scopes_) {
    if (const auto entry = scope.temporaries.find(expression); entry != scope.temporaries.end())
      return entry->second;
  }
  std::string variable = scopes_.back().temporaries[expression] = temporary();
  line("const {} {} = {};", type, variable, expression);
  return variable;
}

std::string Emitter::extent(const Value& tensor, int axis) {
  const int32_t fixed = tensor.type().shape[axis];
  return fixed == kDynamic ? std::format("{}.extent[{}]", use(tensor), axis)
                           : std::to_string(fixed);
}

std::string Emitter::elements(const Value& tensor, int begin, int end) {
  std::vector<std::string> factors;
  for (int axis = begin; axis < end; ++axis) factors.push_back(extent(tensor, axis));
  return factors.empty() ? "1" : join_formatted(factors, " * ");
}

std::string Emitter::data(const Value& tensor) {
  return std::format("at<{}>({}.data)", c_type({tensor.dtype()}), use(tensor));
}

std::string Emitter::offset(const Value& tensor, const std::vector<std::string>& indices) {
  if (indices.empty()) return "0";
  std::string text = indices[0];
  for (size_t axis = 1; axis < indices.size(); ++axis) {
    text = std::format("{} * {} + {}", axis > 1 ? '(' + text + ')' : text, extent(tensor, axis),
                       indices[axis]);
  }
  return text;
}

void Emitter::emit(const ir::Region& region) {
  for (const Op& op : region.ops) emit(op);
}

void Emitter::emit(const Op& op) {
  if (op.code == Opcode::Const) return;
  annotate(op);
  if (op.code == Opcode::Call) return emit_call(op);
  if (op.code == Opcode::Switch) return emit_switch(op, true);
  if (op.code == Opcode::Loop) return emit_loop(op);
  std::vector<std::string> in = use(op.operands);
  std::string function(info(op.code).name);
  if (op.code == Opcode::Undefined) {
    define(op.result(), "{}");
  } else if (op.code == Opcode::Parameter) {
    const std::string word = unit_.word(Binding::Kind::Parameter, static_cast<int>(op.number));
    const DType dtype = op.result().dtype();
    define(op.result(), dtype == DType::F64 ? "bitcast<f64>(" + word + ')'
                        : is_float(dtype)   ? "bitcast<f32>(u32(" + word + "))"
                                            : word);
  } else if (op.code == Opcode::Extent) {
    define(op.result(), extent(op.operands[0], static_cast<int>(op.number)));
  } else if (op.code == Opcode::Load) {
    define(op.result(), std::format("{}[{}]", data(op.operands[0]),
                                    offset(op.operands[0], {in.begin() + 1, in.end()})));
  } else {
    if (op.code == Opcode::Random) in.insert(in.begin(), "key");
    if (op.code == Opcode::Cast || op.code == Opcode::Bitcast)
      function += '<' + type_of(op.result()) + '>';
    define(op.result(), std::format("{}({})", function, join_formatted(in, ", ")));
  }
}

void Emitter::emit_switch(const Op& op, bool with_ops) {
  const std::string selector = use(op.operands[0]);
  for (const Value& result : op.results) line("{} {};", type_of(result), name(result));
  for (size_t i = 0; i < op.regions.size(); ++i) {
    const bool last = i + 1 == op.regions.size();
    const std::string test = std::format("if ({} == {})", selector, i);
    open(i == 0 ? (last ? "" : test) : (last ? "else" : "else " + test));
    if (with_ops) emit(op.regions[i]);
    for (const auto [result, yielded] : std::views::zip(op.results, op.regions[i].yields)) {
      line("{} = {};", use(result), as(yielded, result));
    }
    close();
  }
}

std::string Emitter::callee_name(const ir::Function& function) {
  if (unit_.callee_names.contains(&function)) return unit_.callee_names.at(&function);
  Emitter inner(unit_);
  std::vector<std::string> parameters{"u64 key"};
  for (const Value& arg : function.body.args)
    parameters.push_back(c_type(arg.type()) + ' ' + inner.name(arg));
  const ir::Values& yields = function.body.yields;
  for (size_t i = 0; i < yields.size(); ++i)
    parameters.push_back(std::format("{}& result{}", c_type(yields[i].type()), i));
  inner.open(std::format("({})", join_formatted(parameters, ", ")));
  inner.emit(function.body);
  for (size_t i = 0; i < yields.size(); ++i) inner.line("result{} = {};", i, inner.use(yields[i]));
  inner.close();
  return unit_.callee_names[&function] =
             unit_.add_function(unit_.is_cuda() ? "AB_FN void" : "static void",
                                stem(function.name, "function"), inner.text_);
}

void Emitter::emit_call(const Op& op) {
  std::vector<std::string> arguments = use(op.operands);
  arguments.insert(arguments.begin(), "key");
  for (const Value& result : op.results)
    line("{} {};", type_of(result), arguments.emplace_back(name(result)));
  line("{}({});", callee_name(*op.callee), join_formatted(arguments, ", "));
}

void Emitter::declare_carried(const Op& loop) {
  for (size_t i = 0; i < loop.results.size(); ++i) {
    const std::string initial = as(loop.operands[i + 1], loop.results[i]);
    line("{} {} = {};", type_of(loop.results[i]), name(loop.results[i]), initial);
  }
}

void Emitter::begin_trip(const Op& loop) {
  for (size_t i = 0; i < loop.results.size(); ++i)
    define(loop.body().args[i + 1], use(loop.results[i]));
}

void Emitter::emit_loop(const Op& op) {
  const ir::Region& body = op.body();
  const std::string trips = use(op.operands[0]);
  declare_carried(op);
  open(std::format("for (i32 {0} = 0; {0} < {1}; ++{0})", name(body.args[0]), trips));
  begin_trip(op);
  emit(body);
  for (size_t i = 0; i < op.results.size(); ++i) {
    line("{} = {};", use(op.results[i]), as(body.yields[i + 1], op.results[i]));
  }
  if (const std::string go_on = use(body.yields[0]); go_on != "true")
    line("if (!{}) break;", go_on);
  close();
}

}  // namespace ab::codegen
