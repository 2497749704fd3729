#include "frontend/expression.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <format>
#include <set>

#include "frontend/subscript.h"

namespace ab {
namespace {

using Kind = Expression::Kind;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Bytes past ASCII count as letters, so that names may be in any script.
bool is_word_character(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c & 0x80);
}

/// From the loosest binding to the tightest.
const std::array<std::vector<std::string_view>, 7> kBinaryLevels{{
    {"==", "!=", "<=", ">=", "<", ">", "is"},
    {"|"},
    {"^"},
    {"&"},
    {"<<", ">>"},
    {"+", "-"},
    {"*", "/", "//", "%", "@"},
}};

class Parser {
 public:
  Parser(std::string_view text, const Loc& loc) : text_(text), loc_(loc) { advance(); }

  Expression whole() {
    Expression result = conditional();
    if (token_ == ",") {
      result = node(Kind::List, "", std::move(result));
      while (accept(",") && !token_.empty()) result.operands.push_back(conditional());
    }
    if (!token_.empty()) unexpected("an operator or the end");
    return result;
  }

 private:
  /// Counts one level of nesting for as long as it lives.
  struct Deeper {
    explicit Deeper(Parser& owner) : parser(owner), outer(owner.depth_) { again(); }
    ~Deeper() { parser.depth_ = outer; }
    void again() const {
      if (++parser.depth_ <= kMaxExpressionNesting) return;
      parser.fail(std::format("the expression nests more than {} deep", kMaxExpressionNesting));
    }
    Parser& parser;
    int outer;
  };

  static Expression node(Kind kind, std::string_view text, Expression first) {
    Expression made{kind, std::string(text)};
    made.operands.push_back(std::move(first));
    return made;
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw CompileError(loc_, std::format("column {}: {}", start_ + 1, cause));
  }

  [[noreturn]] void unexpected(std::string_view expected) const {
    fail(std::format("expected {}, not {}", expected,
                     token_.empty() ? "the end" : std::format("'{}'", token_)));
  }

  size_t token_length(std::string_view rest) const {
    if (rest[0] == '"' || rest[0] == '\'') {
      const size_t end = rest.find(rest[0], 1);
      if (end == std::string_view::npos) fail("a string has no closing quote");
      return end + 1;
    }
    const bool number =
        is_digit(rest[0]) || (rest.size() > 1 && rest[0] == '.' && is_digit(rest[1]));
    const auto continues_number = [&](size_t i) {
      const bool after_exponent = i > 0 && (rest[i - 1] | 0x20) == 'e' && !rest.starts_with("0x");
      return rest[i] == '.' || (after_exponent && (rest[i] == '+' || rest[i] == '-'));
    };
    size_t length = 0;
    while (length < rest.size() && (is_word_character(rest[length]) || rest[length] == '#' ||
                                    (number && continues_number(length)))) {
      ++length;
    }
    if (length > 0) return length;
    if (rest.starts_with(kEllipsis)) return 3;
    for (const std::string_view pair :
         {"==", "!=", "<=", ">=", "<<", ">>", "//", "**", "&&", "||"}) {
      if (rest.starts_with(pair)) return 2;
    }
    return 1;
  }

  std::string_view advance() {
    const std::string_view passed = token_;
    start_ = std::min(text_.size(), text_.find_first_not_of(" \t\r\n", start_ + token_.size()));
    token_ = text_.substr(start_);
    if (!token_.empty()) token_ = token_.substr(0, token_length(token_));
    return passed;
  }

  bool accept(std::string_view token) { return token_ == token && (advance(), true); }

  void expect(std::string_view token) {
    if (!accept(token)) unexpected(std::format("'{}'", token));
  }

  Expression conditional() {
    const Deeper deeper(*this);
    Expression value = logical("or");
    if (!accept("if")) return value;
    Expression result = node(Kind::Conditional, "", std::move(value));
    result.operands.push_back(logical("or"));
    expect("else");
    result.operands.push_back(conditional());
    return result;
  }

  Expression logical(std::string_view word) {
    const auto operand = [&] { return word == "or" ? logical("and") : negation(); };
    Expression first = operand();
    if (token_ != word) return first;
    Expression result = node(Kind::Logical, word, std::move(first));
    while (accept(word)) result.operands.push_back(operand());
    return result;
  }

  Expression negation() {
    if (!accept("not")) return binary(0);
    const Deeper deeper(*this);
    return node(Kind::Unary, "not", negation());
  }

  Expression binary(size_t level) {
    if (level == kBinaryLevels.size()) return unary();
    const auto at_operator = [&] { return std::ranges::contains(kBinaryLevels[level], token_); };
    Expression first = binary(level + 1);
    if (!at_operator()) return first;
    Expression result = node(level == 0 ? Kind::Comparison : Kind::Chain, "", std::move(first));
    for (const Deeper deeper(*this); at_operator();) {
      if (level == 0) deeper.again();  // each comparison runs inside the one before it
      result.labels.emplace_back(advance());
      if (result.labels.back() == "is" && accept("not")) result.labels.back() = "is not";
      result.operands.push_back(binary(level + 1));
    }
    return result;
  }

  Expression unary() {
    if (token_ == "-" || token_ == "+" || token_ == "~") {
      const Deeper deeper(*this);
      const std::string_view symbol = advance();
      return node(Kind::Unary, symbol, unary());
    }
    Expression base = primary();
    if (!accept("**")) return base;
    const Deeper deeper(*this);
    Expression power = node(Kind::Chain, "", std::move(base));
    power.labels.emplace_back("**");
    power.operands.push_back(unary());
    return power;
  }

  Expression primary() {
    Expression result = atom();
    const auto at_suffix = [&] { return token_ == "[" || token_ == "(" || token_ == "."; };
    if (!at_suffix()) return result;
    for (const Deeper deeper(*this); at_suffix(); deeper.again())
      result = suffixed(std::move(result));
    return result;
  }

  Expression suffixed(Expression base) {
    if (accept(".")) {
      if (!is_name(token_)) unexpected("a name");
      return node(Kind::Member, advance(), std::move(base));
    }
    if (accept("(")) {
      Expression call = node(Kind::Call, "", std::move(base));
      call.labels.emplace_back();
      items(")", [&] { argument(call); });
      return call;
    }
    expect("[");
    if (token_ == "]") unexpected("an index");
    Expression index = node(Kind::Index, "", std::move(base));
    items("]", [&] { index.operands.push_back(subscript()); });
    return index;
  }

  Expression subscript() {
    const auto bound = [&] {
      return token_ == ":" || token_ == "," || token_ == "]" ? Expression{Kind::Literal}
                                                             : conditional();
    };
    Expression first = token_ == ":" ? bound() : conditional();
    if (!accept(":")) return first;
    Expression result = node(Kind::Slice, "", std::move(first));
    result.operands.push_back(bound());
    result.operands.push_back(accept(":") ? bound() : Expression{Kind::Literal});
    return result;
  }

  bool at_string() const { return token_.starts_with('"') || token_.starts_with('\''); }

  std::string string() {
    if (!at_string()) unexpected("a string");
    const std::string_view quoted = advance();
    return std::string(quoted.substr(1, quoted.size() - 2));
  }

  /// Parses items up to `closer`, and returns whether there was a comma.
  template <class Item>
  bool items(std::string_view closer, const Item& item) {
    bool comma = false;
    while (token_ != closer) {
      item();
      if (!accept(",")) break;
      comma = true;
    }
    expect(closer);
    return comma;
  }

  Object number() {
    std::string digits(token_);
    std::erase(digits, '_');
    const char *begin = digits.data(), *end = begin + digits.size();
    const bool hex = digits.starts_with("0x");
    int64_t whole = 0;
    double real = 0;
    const bool is_whole = hex || std::ranges::all_of(digits, is_digit);
    const std::from_chars_result read =
        is_whole ? std::from_chars(begin + 2 * hex, end, whole, hex ? 16 : 10)
                 : std::from_chars(begin, end, real);
    if (read.ec == std::errc::result_out_of_range) fail(std::format("{} is out of range", token_));
    if (read.ec != std::errc() || read.ptr != end)
      fail(std::format("'{}' is not a number", token_));
    advance();
    return is_whole ? Object(whole) : Object(real);
  }

  Expression atom() {
    const auto literal = [](Object object) {
      return Expression{Kind::Literal, "", {}, {}, std::move(object)};
    };
    if (accept("True") || accept("true")) return literal(true);
    if (accept("False") || accept("false")) return literal(false);
    if (accept(kEllipsis)) return literal(kEllipsis);
    if (accept("None") || accept("null")) return literal({});
    if (token_ == "(" || token_ == "[") {
      const bool round = advance() == "(";
      Expression list{Kind::List};
      const bool comma = items(round ? ")" : "]", [&] { list.operands.push_back(conditional()); });
      return round && !comma && list.operands.size() == 1 ? std::move(list.operands[0])
                                                          : std::move(list);
    }
    if (accept("{")) {
      Expression record{Kind::Record};
      items("}", [&] {
        record.labels.push_back(string());
        expect(":");
        record.operands.push_back(conditional());
      });
      return record;
    }
    if (at_string()) return literal(string());
    if (!token_.empty() && (is_digit(token_[0]) || token_[0] == '.')) return literal(number());
    if (!is_variable(token_)) unexpected("a value");
    return {Kind::Name, std::string(advance())};
  }

  void argument(Expression& call) {
    Expression value = conditional();
    std::string keyword;
    if (value.kind == Kind::Name && accept("=")) {
      keyword = std::move(value.text);
      value = conditional();
    } else if (!call.labels.back().empty()) {
      fail("an argument without a name follows one with a name");
    }
    call.labels.push_back(std::move(keyword));
    call.operands.push_back(std::move(value));
  }

  std::string_view text_, token_;
  const Loc& loc_;
  size_t start_ = 0;
  int depth_ = 0;
};

}  // namespace

Expression parse_expression(std::string_view text, const Loc& loc) {
  return Parser(text, loc).whole();
}

bool is_call_of(const Expression& expression, std::string_view name) {
  return expression.kind == Kind::Call && expression.operands[0].kind == Kind::Name &&
         expression.operands[0].text == name;
}

std::string shown_name(std::string_view variable) {
  return std::string(variable.substr(0, variable.find('#')));
}

bool is_variable(std::string_view text) {
  const size_t mark = text.find('#');
  if (mark == std::string_view::npos) return is_name(text);
  return mark > 0 && is_name(shown_name(text) + '_') && mark + 1 < text.size() &&
         std::ranges::all_of(text.substr(mark + 1), is_digit);
}

bool is_name(std::string_view text) {
  static const std::set<std::string_view> kReserved{
      "is", "and", "or", "not", "if", "else", "True", "true", "None", "False", "false", "null"};
  return !text.empty() && !is_digit(text[0]) && std::ranges::all_of(text, is_word_character) &&
         !kReserved.contains(text);
}

}  // namespace ab
