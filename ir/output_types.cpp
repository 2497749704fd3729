#include "ir/output_types.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <tuple>

#include "ir/evaluate.h"

namespace ab::ir {
namespace {

using Term = OutputTypes::Term;

/// Besides the index of a term, a number may be known as one of these.
constexpr int kVaries = -1;  ///< it may differ between samples
constexpr int kNever = -2;   ///< no path seen so far gives it

/// For a scalar, what it is. For a tensor, what its extents are.
using Facts = std::vector<int>;

/// Finds what is the same for every sample that gets there, whatever path it takes.
class Uniformity {
 public:
  void visit(const Region& region) {
    for (const Op& op : region.ops) visit(op);
  }

  Facts of(const Value& value) {
    const auto entry = facts_.find(value);
    const Shape& shape = value.type().shape;
    Facts facts =
        entry == facts_.end() ? Facts(std::max<size_t>(1, shape.size()), kVaries) : entry->second;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != kDynamic)
        facts[axis] = term({Opcode::Const, DType::I32, DType::I32, shape[axis], {}});
    }
    return facts;
  }

  std::vector<Term> terms;

 private:
  int term(Term made) {
    for (const int known : {kVaries, kNever}) {
      if (std::ranges::contains(made.operands, known)) return known;
    }
    const auto [entry, is_new] =
        indices_.emplace(std::tuple(made.code, made.to, made.number, made.operands), terms.size());
    if (is_new) terms.push_back(std::move(made));
    return entry->second;
  }

  /// Lets `target` be `source` too, and returns whether that changed what is known of it.
  bool admit(const Value& target, const Value& source) {
    const Facts added = of(source);
    Facts& facts = facts_.at(target);
    const Facts before = facts;
    for (size_t i = 0; i < facts.size(); ++i) {
      if (added[i] != kNever)
        facts[i] = facts[i] == kNever || facts[i] == added[i] ? added[i] : kVaries;
    }
    return facts != before;
  }

  void forget(const Value& value) {
    facts_[value] = Facts(std::max(1, value.type().rank()), kNever);
  }

  void set(const Value& target, Facts facts) { facts_[target] = std::move(facts); }

  void visit(const Op& op) {
    Facts firsts;
    for (const Value& operand : op.operands) firsts.push_back(of(operand)[0]);
    if (op.code == Opcode::Const || op.code == Opcode::Parameter || is_arithmetic(op.code)) {
      const DType to = op.result().dtype();
      return set(op.result(), {term({op.code, op.operands.empty() ? to : op.operands.back().dtype(),
                                     to, op.number, firsts})});
    }
    // clang-format off
    switch (op.code) {
      case Opcode::Undefined: return forget(op.result());
      case Opcode::Extent: return set(op.result(), {of(op.operands[0])[op.number]});
      case Opcode::Scan: return set(op.result(), of(op.operands[0]));
      case Opcode::Resample: return set(op.result(), {firsts[1], firsts[4], kVaries});
      case Opcode::Generate:
        if (op.number != kUnstacked) firsts.insert(firsts.begin() + op.number, kVaries);
        return set(op.result(), firsts);
      case Opcode::Switch: return branch(op);
      case Opcode::Loop: return loop(op);
      case Opcode::Call: return call(op);
      default: return;
    }
    // clang-format on
  }

  void branch(const Op& op) {
    for (const Value& result : op.results) forget(result);
    for (const Region& arm : op.regions) {
      visit(arm);
      for (const auto& [result, yielded] : std::views::zip(op.results, arm.yields))
        admit(result, yielded);
    }
  }

  void loop(const Op& op) {
    const Region& body = op.body();
    for (size_t i = 1; i < body.args.size(); ++i) set(body.args[i], of(op.operands[i]));
    for (bool changed = true; changed;) {
      visit(body);
      changed = false;
      for (size_t i = 1; i < body.args.size(); ++i) changed |= admit(body.args[i], body.yields[i]);
    }
    for (size_t i = 1; i < body.args.size(); ++i) set(op.results[i - 1], of(body.args[i]));
  }

  void call(const Op& op) {
    const Region& body = op.callee->body;
    for (const auto& [arg, operand] : std::views::zip(body.args, op.operands))
      set(arg, of(operand));
    visit(body);
    for (const auto& [result, yielded] : std::views::zip(op.results, body.yields))
      set(result, of(yielded));
  }

  ValueMap<Facts> facts_;
  std::map<std::tuple<Opcode, DType, int64_t, std::vector<int>>, int> indices_;
};

}  // namespace

OutputTypes::OutputTypes(const Program& program) : extents_(program.outputs.size()) {
  for (const Field& output : program.outputs) types_.push_back(output.type);
  if (program.parameters.empty() || std::ranges::all_of(types_, &Type::is_static)) return;
  Uniformity uniformity;
  uniformity.visit(program.body);
  for (size_t i = 0; i < types_.size(); ++i) {
    const Facts extents = uniformity.of(program.body.yields[i]);
    if (!types_[i].is_static() && *std::ranges::min_element(extents) >= 0) extents_[i] = extents;
  }
  terms_ = std::move(uniformity.terms);
}

std::vector<Type> OutputTypes::resolve(std::span<const Scalar> parameters) const {
  std::vector<Scalar> values;
  for (const Term& term : terms_) {
    std::array<Scalar, 3> in{};
    for (size_t i = 0; i < term.operands.size(); ++i) in.at(i) = values[term.operands[i]];
    values.push_back(term.code == Opcode::Const ? term.number
                     : term.code == Opcode::Parameter
                         ? parameters[term.number]
                         : evaluate(term.code, term.from, term.to, in[0], in[1], in[2]));
  }
  std::vector<Type> types = types_;
  for (size_t i = 0; i < types.size(); ++i) {
    double elements = 1;
    for (size_t axis = 0; axis < extents_[i].size(); ++axis) {
      elements *= types[i].shape[axis] = std::max<Scalar>(0, values[extents_[i][axis]]);
    }
    if (elements > kMaxElements) std::ranges::fill(types[i].shape, 0);
  }
  return types;
}

}  // namespace ab::ir
