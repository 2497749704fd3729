#include <algorithm>

#include "passes/cost.h"
#include "passes/passes.h"

namespace ab::passes {
namespace {

using namespace ir;

/// A body this cheap, for each channel, is recomputed however often it is read.
constexpr int64_t kFreeCost = 4;
/// A costlier body goes to memory, which bounds registers and compile time.
constexpr int64_t kMaxFusedCost = 1000;

/// How the result of one Generate is used.
struct Uses {
  const Op* producer = nullptr;
  std::vector<const Op*> loops;  ///< those around the producer
  bool needs_memory = false;     ///< something other than a load takes it
  bool repeats = false;          ///< some element may be read more than once
  const Op* reader = nullptr;    ///< the stage that loads from it
  Values position = {};          ///< and where
};

class UseFinder {
 public:
  explicit UseFinder(const Program& program) : constants_(constants(program.body)) {
    visit(program.body);
  }

  ValueMap<Uses> uses;

 private:
  void visit(const Region& region) {
    for (const Op& op : region.ops) {
      if (op.code == Opcode::Load) {
        note_load(op);
      } else if (op.code != Opcode::Extent) {
        note_whole(op.operands);
      }
      const bool repeats = has_domain(op.code) || op.code == Opcode::Loop;
      if (repeats) enclosing_.push_back(&op);
      for (const Region& inner : op.regions) visit(inner);
      if (repeats) enclosing_.pop_back();
      if (op.code == Opcode::Generate) uses[op.result()] = {&op, enclosing_};
    }
    note_whole(region.yields);
  }

  void note_whole(const Values& values) {
    for (const Value& value : values) {
      if (const auto entry = uses.find(value); entry != uses.end())
        entry->second.needs_memory = true;
    }
  }

  void note_load(const Op& load) {
    const auto entry = uses.find(load.operands[0]);
    if (entry == uses.end()) return;
    Uses& use = entry->second;
    const Op& producer = *use.producer;
    if (producer.number != kUnstacked && !constants_.contains(load.operands[1 + producer.number]) &&
        producer.body().yields.size() > kMaxUnrolled) {
      use.needs_memory = true;
    }
    if (enclosing_.size() == use.loops.size()) return;  // one element a sample costs nothing
    // Inside a reader's loop, the producer's own loops would run in turn instead of in parallel.
    const auto is_loop = [](const Op& op) { return op.code == Opcode::Loop; };
    if (is_loop(*enclosing_.back()) && contains(producer, is_loop)) use.needs_memory = true;
    // What repeats the load, beyond the loops that also repeat the producer.
    Shape repeated;
    for (size_t i = use.loops.size(); i < enclosing_.size(); ++i) {
      const Op& op = *enclosing_[i];
      for (size_t axis = 0; axis < (op.code == Opcode::Loop ? 1 : op.operands.size()); ++axis) {
        const auto known = constants_.find(op.operands[axis]);
        repeated.push_back(known == constants_.end() ? kDynamic : known->second);
      }
    }
    const Shape domain = domain_shape(producer);
    const Values position = domain_indices(producer, load);
    const Op* reader = enclosing_[use.loops.size()];
    use.repeats |= repeated.size() > domain.size() || points(repeated) > 2 * points(domain) ||
                   (use.reader && (use.reader != reader || use.position != position));
    use.reader = reader;
    use.position = position;
  }

  ValueMap<Scalar> constants_;
  std::vector<const Op*> enclosing_;
};

bool worth_fusing(const Uses& use, const Region& body) {
  if (use.needs_memory) return false;
  const int64_t work = cost(body);
  return use.repeats ? work <= kFreeCost * std::ssize(body.yields) : work <= kMaxFusedCost;
}

}  // namespace

Program fuse(const Program& program) {
  const ValueMap<Uses> uses = UseFinder(program).uses;
  return rewrite(program, [&](Builder& b, const Op& load) -> std::optional<Values> {
    if (load.code != Opcode::Load || !uses.contains(load.operands[0])) return std::nullopt;
    // The rebuilt producer, so that its cost counts what was fused into it.
    const Op& producer = *b.definition(load.operands[0]);
    if (!worth_fusing(uses.at(load.operands[0]), producer.body())) return std::nullopt;
    const Values channels = b.inline_region(producer.body(), domain_indices(producer, load));
    Value element = channels.back();
    for (size_t c = channels.size() - 1; c-- > 0;) {
      const Value chosen = b.apply(Opcode::Eq, {load.operands[1 + producer.number], b.index(c)});
      element = b.apply(Opcode::Select, {chosen, channels[c], element});
    }
    return Values{element};
  });
}

}  // namespace ab::passes
