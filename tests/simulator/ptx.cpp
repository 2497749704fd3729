#include "tests/simulator/ptx.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <format>
#include <unordered_map>

#include "tests/simulator/error.h"

namespace ab::sim {
namespace {

constexpr std::string_view kCalls = "calls of functions that were not inlined";

bool is_word_character(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '$' || c == '%' ||
         c == '.';
}

bool is_number(std::string_view word) {
  return !word.empty() && std::isdigit(static_cast<unsigned char>(word[0]));
}

std::vector<Token> tokenize(std::string_view text) {
  std::vector<Token> tokens;
  int line = 1;
  const auto past = [&](std::string_view closer, size_t from) {
    return std::min(text.find(closer, from), text.size() - closer.size()) + closer.size();
  };
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    const std::string_view rest = text.substr(at);
    end = at + 1;
    if (is_word_character(rest[0])) {
      while (end < text.size() && (is_word_character(text[end]) || text.substr(end, 2) == "::")) {
        end += text[end] == ':' ? 2 : 1;
      }
      const std::string_view word = text.substr(at, end - at);
      if (word == ".loc" || word == ".file") {  // These end with the line, not with a semicolon.
        end = past("\n", at);
      } else {
        tokens.push_back({word, line});
      }
    } else if (rest.starts_with("//")) {
      end = past("\n", at);
    } else if (rest.starts_with("/*")) {
      end = past("*/", at + 2);
    } else if (rest[0] == '"') {
      end = past("\"", at + 1);
    } else if (!std::isspace(static_cast<unsigned char>(rest[0]))) {
      tokens.push_back({rest.substr(0, 1), line});
    }
    line += std::count(text.begin() + at, text.begin() + end, '\n');
  }
  return tokens;
}

class Parser {
 public:
  Parser(const Ptx& ptx, size_t position) : ptx_(ptx), position_(position) {}

  void parse_module(Ptx& out) {
    while (!peek().empty()) {
      if (accept(".version") || accept(".address_size")) {
        next();
      } else if (accept(".target")) {
        const std::string_view name = next().substr(3);
        std::from_chars(name.data(), name.data() + name.size(), out.target);
        while (accept(",")) next();
      } else if (accept(".entry")) {
        out.entries.push_back(entry());
      } else if (accept(".func") || accept(".section") || accept(".pragma")) {
        skip_definition();
      } else if (!accept(".visible") && !accept(".weak") && !accept(".extern")) {
        out.variables.push_back(variable());
        expect(";");
      }
    }
  }

  Body parse_body() {
    do {
      if (accept("{")) {
        scopes_.emplace_back();
      } else if (accept("}")) {
        scopes_.pop_back();
      } else if (accept(".reg")) {
        registers();
      } else if (accept(".pragma")) {
        skip_definition();
      } else if (accept(".param")) {  // An argument of a call is held in a register.
        if (peek() == ".align") fail(kCalls);
        registers();
      } else if (peek().starts_with('.')) {
        body_.variables.push_back(variable());
        expect(";");
      } else if (peek(1) == ":") {
        label();
      } else {
        body_.statements.push_back(instruction());
      }
    } while (!scopes_.empty());
    return std::move(body_);
  }

 private:
  std::string_view peek(size_t ahead = 0) const {
    return position_ + ahead < ptx_.tokens.size() ? ptx_.tokens[position_ + ahead].text : "";
  }

  int line() const { return ptx_.tokens[std::min(position_, ptx_.tokens.size() - 1)].line; }

  [[noreturn]] void fail(std::string_view what) const {
    unsupported(std::format("{}, at {}", what, ptx_.quote(line())));
  }

  std::string_view next() {
    if (peek().empty()) fail("truncated PTX");
    return ptx_.tokens[position_++].text;
  }

  bool accept(std::string_view text) {
    if (peek() != text) return false;
    ++position_;
    return true;
  }

  void expect(std::string_view text) {
    if (!accept(text)) fail(std::format("'{}' in place of '{}'", peek(), text));
  }

  /// Skips past the next semicolon or balanced pair of braces.
  void skip_definition() {
    for (int depth = 0;;) {
      const std::string_view text = next();
      depth += (text == "{") - (text == "}");
      if (depth == 0 && (text == ";" || text == "}")) return;
    }
  }

  uint64_t number() {
    const bool negative = accept("-");
    std::string_view digits = peek();
    if (digits.ends_with('U')) digits.remove_suffix(1);
    int base = digits.starts_with('0') ? 8 : 10;
    if (base == 8 && digits.find_first_of("xXfFdD") == 1) {
      base = 16;
      digits.remove_prefix(2);
    }
    uint64_t value = 0;
    const char* end = digits.data() + digits.size();
    const std::from_chars_result result = std::from_chars(digits.data(), end, value, base);
    if (result.ec != std::errc() || result.ptr != end) fail(std::format("the number '{}'", peek()));
    next();
    return negative ? -value : value;
  }

  Type type() {
    const std::optional<Type> parsed = parse_type(next().substr(1));
    if (!parsed) fail("this type");
    return *parsed;
  }

  Term term() {
    Term result;
    result.negated = accept("!");
    if (peek() == "-" || is_number(peek())) {
      result.value = number();
      return result;
    }
    // A global's generic address is its own.
    const bool wrapped = peek(1) == "(" && accept("generic") && accept("(");
    result.symbol = next();
    if (wrapped) expect(")");
    if (accept("+") || peek() == "-") result.value = number();
    const std::string name(result.symbol);
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend() && result.reg < 0; ++scope) {
      if (const auto found = scope->find(name); found != scope->end()) result.reg = found->second;
    }
    return result;
  }

  Operand operand() {
    Operand result;
    result.is_address = accept("[");
    const bool is_list = accept("{");
    do {
      result.terms.push_back(term());
    } while (accept(is_list ? "," : "|"));
    if (is_list) expect("}");
    if (result.is_address) expect("]");
    return result;
  }

  Variable variable() {
    Variable result;
    const std::optional<Space> space = parse_space(peek().substr(1));
    if (!space) fail(std::format("the directive '{}'", peek()));
    next();
    result.space = *space;
    if (accept(".align")) result.alignment = number();
    result.bytes = result.element_bytes = type().bytes;
    result.alignment = std::max(result.alignment, result.element_bytes);
    if (accept(".ptr")) {  // What follows describes the pointee.
      accept(".global");
      if (accept(".align")) number();
    }
    result.name = next();
    while (accept("[")) {
      result.bytes *= peek() == "]" ? 0 : number();
      expect("]");
    }
    if (accept("=")) result.initializer = operand().terms;
    return result;
  }

  Entry entry() {
    Entry result;
    result.name = next();
    expect("(");
    while (!accept(")")) {
      result.parameters.push_back(variable());
      accept(",");
    }
    while (peek() != "{") {
      if (accept(".maxntid")) {
        result.max_threads = number();
        while (accept(",")) result.max_threads *= number();
      } else if (accept(".minnctapersm") || accept(".maxnreg")) {
        number();
      } else {
        fail(std::format("the directive '{}'", peek()));
      }
    }
    result.body_token = position_;
    skip_definition();
    return result;
  }

  void registers() {
    const size_t bytes = type().bytes;
    const auto declare = [&](const std::string& name) {
      scopes_.back()[name] = body_.register_bytes.size();
      body_.register_bytes.push_back(bytes);
    };
    do {
      const std::string name(next());
      if (accept("<")) {
        for (uint64_t i = 0, count = number(); i < count; ++i) declare(name + std::to_string(i));
        expect(">");
      } else {
        declare(name);
      }
    } while (accept(","));
    expect(";");
  }

  void label() {
    Statement result;
    result.line = line();
    result.label = next();
    expect(":");
    if (!accept(".branchtargets")) {
      body_.statements.push_back(result);
      return;
    }
    do {
      body_.jump_tables[result.label].push_back(next());
    } while (accept(","));
    expect(";");
  }

  Statement instruction() {
    Statement result;
    result.line = line();
    if (accept("@")) result.guard = term();
    result.opcode = next();
    for (size_t dot = 0; (dot = result.opcode.rfind('.')) != std::string_view::npos;) {
      result.modifiers.insert(result.modifiers.begin(), result.opcode.substr(dot + 1));
      result.opcode = result.opcode.substr(0, dot);
    }
    const bool is_call = result.opcode == "call";
    if (is_call && !(accept("cudaGraphSetConditional") && accept(",") && accept("("))) fail(kCalls);
    while (!accept(";")) {
      result.operands.push_back(operand());
      if (is_call) accept(")");
      if (peek() != ";") expect(",");
    }
    if (result.opcode == "st" && std::erase(result.modifiers, "param") != 0) {
      result.opcode = "mov";
      result.operands.at(0).is_address = false;
    }
    return result;
  }

  const Ptx& ptx_;
  size_t position_;
  Body body_;
  std::vector<std::unordered_map<std::string, int>> scopes_;
};

}  // namespace

std::optional<Type> parse_type(std::string_view name) {
  if (name == "pred") return Type{Type::Predicate, 1};
  if (name == "bf16") return Type{Type::BFloat, 2};
  const size_t kind = std::string_view("busf").find(name.substr(0, 1));
  if (name.empty() || kind == std::string_view::npos) return std::nullopt;
  for (size_t bytes = 1; bytes <= 8; bytes *= 2) {
    if (name.substr(1) == std::to_string(8 * bytes)) return Type{Type::Kind(kind), bytes};
  }
  return std::nullopt;
}

std::optional<Space> parse_space(std::string_view name) {
  if (name == "global") return Space::Global;
  if (name == "const") return Space::Const;
  if (name == "shared" || name == "shared::cta") return Space::Shared;
  if (name == "local") return Space::Local;
  if (name == "param") return Space::Param;
  return std::nullopt;
}

Ptx::Ptx(std::string source) : text(std::move(source)), tokens(tokenize(text)) {
  Parser(*this, 0).parse_module(*this);
}

Body Ptx::parse_body(const Entry& entry) const {
  return Parser(*this, entry.body_token).parse_body();
}

std::string Ptx::quote(int line) const {
  size_t begin = 0;
  for (int i = 1; i < line; ++i) begin = text.find('\n', begin) + 1;
  begin = text.find_first_not_of(" \t", begin);
  std::string quoted = text.substr(begin, text.find('\n', begin) - begin);
  std::erase(quoted, '\t');
  return std::format("PTX line {}: {}", line, quoted);
}

}  // namespace ab::sim
