#include <algorithm>
#include <cctype>
#include <charconv>
#include <format>
#include <map>
#include <utility>

#include "ir/evaluate.h"
#include "ir/hexadecimal.h"
#include "ir/text.h"
#include "ir/verify.h"

namespace ab::ir {
namespace {

constexpr size_t kMaxFunctions = 2000;

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) {}

  Program program() {
    Program program;
    while (accept("parameter")) {
      std::string name = string();
      const DType dtype = type().dtype;
      program.parameters.push_back({std::move(name), dtype, scalar(dtype)});
    }
    while (accept("function")) {
      const std::string name = string();
      expect("{");
      if (functions_.contains(name) || functions_.size() == kMaxFunctions)
        fail("a function is defined twice, or there are too many");
      functions_[name] = std::make_shared<const Function>(name, region(0));
    }
    expect("program");
    list([&] {
      std::string name = string();
      program.body.args.push_back(definition());
      program.inputs.push_back({std::move(name), program.body.args.back().type()});
    });
    expect("{");
    while (!accept("return")) program.body.ops.push_back(op(0));
    list([&] {
      std::string name = string();
      program.body.yields.push_back(use());
      expect(":");
      program.outputs.push_back({std::move(name), type()});
    });
    expect("}");
    if (peek() != '\0' || !rest_.empty()) fail("text after the program");
    try {
      verify(program);
    } catch (const InternalError& error) {
      fail(error.what());
    }
    return program;
  }

  std::optional<Type> lone_type() {
    const Type found = type();
    return peek() == '\0' && rest_.empty() ? std::optional(found) : std::nullopt;
  }

 private:
  Loc loc() {
    const size_t position = text_.size() - rest_.size();
    line_ += std::count(text_.begin() + counted_, text_.begin() + position, '\n');
    counted_ = position;
    return std::format("line {}", line_);
  }

  [[noreturn]] void fail(const std::string& cause) { throw CompileError(loc(), cause); }

  char peek() {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    return rest_.empty() ? '\0' : rest_.front();
  }

  bool accept(std::string_view token) {
    peek();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(std::format("expected '{}'", token));
  }

  std::string_view word() {
    peek();
    const auto end = std::find_if(rest_.begin(), rest_.end(),
                                  [](unsigned char c) { return !std::isalnum(c) && c != '_'; });
    const std::string_view found = rest_.substr(0, end - rest_.begin());
    rest_.remove_prefix(found.size());
    return found;
  }

  template <class T>
  T number() {
    peek();
    T value{};
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) fail("expected a number");
    rest_.remove_prefix(end - rest_.data());
    return value;
  }

  std::string string() {
    expect("\"");
    std::string value;
    for (; !rest_.starts_with('"'); rest_.remove_prefix(1)) {
      if (rest_.starts_with('\\')) rest_.remove_prefix(1);
      if (rest_.empty()) fail("a string has no end");
      value += rest_.front();
    }
    rest_.remove_prefix(1);
    return value;
  }

  template <class Item>
  void list(const Item& item) {
    expect("(");
    if (accept(")")) return;
    do item();
    while (accept(","));
    expect(")");
  }

  Type type() {
    const std::optional<DType> dtype = find_dtype(word());
    if (!dtype) fail("expected a dtype");
    Type type{*dtype};
    if (!accept("[")) return type;
    do {
      type.shape.push_back(accept("?") ? kDynamic : number<int32_t>());
      if (type.shape.back() < kDynamic || type.rank() > kMaxRank) fail("not a shape");
    } while (accept(","));
    expect("]");
    if (accept(":hwc")) type.layout = Layout::HWC;
    if (accept(":chw")) type.layout = Layout::CHW;
    return type;
  }

  Value definition() {
    expect("%");
    const std::string_view name = word();
    expect(":");
    const auto [entry, is_new] = values_.emplace(name, Value(type()));
    if (!is_new) fail(std::format("%{} is defined twice", name));
    return entry->second;
  }

  Value use() {
    expect("%");
    const std::string_view name = word();
    if (!values_.contains(name)) fail(std::format("%{} is not defined", name));
    return values_.at(name);
  }

  Scalar scalar(DType dtype) {
    if (dtype == DType::F64) return from_double(dtype, number<double>());
    if (dtype == DType::U64) return static_cast<Scalar>(number<uint64_t>());
    if (is_float(dtype)) return from_float(number<float>());
    const auto value = number<int64_t>();
    if (value < info(dtype).min || value > info(dtype).max) fail("a constant is out of range");
    return value;
  }

  /// After its opening brace.
  Region region(int depth) {
    Region region;
    if (peek() == '(') list([&] { region.args.push_back(definition()); });
    while (!accept("yield")) region.ops.push_back(op(depth + 1));
    list([&] { region.yields.push_back(use()); });
    expect("}");
    return region;
  }

  Op op(int depth) {
    if (depth > kMaxNesting) fail(std::format("regions nest more than {} deep", kMaxNesting));
    Op op;
    if (peek() == '%') {
      do op.results.push_back(definition());
      while (accept(","));
      expect("=");
    }
    op.loc = loc();
    const std::optional<Opcode> code = find_opcode(word());
    if (!code) fail("expected an opcode");
    op.code = *code;
    if (op.code == Opcode::Const) {
      op.number = scalar(op.results.empty() ? DType::I64 : op.result().dtype());
      return op;
    }
    if (peek() != '"' && peek() != '(') op.number = number<int64_t>();
    if (peek() == '"') op.text = string();
    if (op.code == Opcode::ConstTensor) {
      std::optional<std::string> bytes = decode_hexadecimal(std::exchange(op.text, {}));
      if (!bytes) fail("expected pairs of hexadecimal digits");
      op.data = std::make_shared<const std::string>(*std::move(bytes));
    }
    if (op.code == Opcode::Call) {
      if (!functions_.contains(op.text)) fail("there is no such function");
      op.callee = functions_.at(std::exchange(op.text, {}));
    }
    list([&] { op.operands.push_back(use()); });
    while (accept("{")) op.regions.push_back(region(depth));
    return op;
  }

  std::string_view text_, rest_;
  size_t counted_ = 0, line_ = 1;
  std::map<std::string_view, Value> values_;
  std::map<std::string, std::shared_ptr<const Function>> functions_;
};

}  // namespace

Program parse(std::string_view text) { return Parser(text).program(); }

std::optional<Type> parse_type(std::string_view text) {
  try {
    return Parser(text).lone_type();
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace ab::ir
