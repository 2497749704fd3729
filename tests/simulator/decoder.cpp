#include "tests/simulator/decoder.h"

#include <algorithm>
#include <cfenv>
#include <format>
#include <set>

#include "tests/simulator/error.h"

namespace ab::sim {
namespace {

/// Unusable bytes before each shared variable, so that an overrun misses its neighbour.
constexpr size_t kSharedGap = 256;

size_t align_up(size_t value, size_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

template <class Visit>
void for_each_term(const Statement& statement, Visit visit) {
  if (statement.guard) visit(*statement.guard);
  for (const Operand& operand : statement.operands) {
    for (const Term& term : operand.terms) visit(term);
  }
}

void run_rounded(const Instruction& in, Warp& warp, Mask active) {
  std::fesetround(in.rounding);
  in.rounded(in, warp, active);
  std::fesetround(FE_TONEAREST);
}

}  // namespace

Kernel decode_kernel(const Ptx& ptx, const Entry& entry, const Symbols& globals) {
  return Decoder(ptx, entry, globals).decode();
}

Decoder::Decoder(const Ptx& ptx, const Entry& entry, Symbols globals)
    : body_(ptx.parse_body(entry)), symbols_(std::move(globals)) {
  kernel_.ptx = &ptx;
  kernel_.entry = &entry;
  symbols_["WARP_SZ"] = kWarpSize;
}

Kernel Decoder::decode() && {
  lay_out_variables();
  find_lifetimes();
  block_ = new_block();
  for (size_t i = 0; i < body_.statements.size(); ++i) {
    statement_ = &body_.statements[i];
    decode_statement();
    release_slots(i);
  }
  kernel_.blocks[block_].targets = {kExit};
  order_blocks(kernel_.blocks);
  return std::move(kernel_);
}

void Decoder::lay_out_variables() {
  const auto place = [&](const Variable& variable, size_t& end) {
    const size_t offset = symbols_[variable.name] = align_up(end, variable.alignment);
    end = offset + variable.bytes;
    return offset;
  };
  for (const Variable& variable : kernel_.entry->parameters) {
    kernel_.parameters.push_back({place(variable, kernel_.parameter_bytes), variable.bytes});
  }

  std::set<std::string_view> used;
  for (const Statement& statement : body_.statements) {
    for_each_term(statement, [&](const Term& term) {
      if (term.reg < 0) used.insert(term.symbol);
    });
  }
  std::vector<std::string_view> dynamic;
  size_t shared_end = kSharedGap;
  for (const auto* variables : {&kernel_.ptx->variables, &std::as_const(body_).variables}) {
    for (const Variable& variable : *variables) {
      if (!used.contains(variable.name)) continue;
      if (variable.space == Space::Local) {
        place(variable, kernel_.local_bytes);
      } else if (variable.space == Space::Shared && variable.bytes == 0) {
        dynamic.push_back(variable.name);
      } else if (variable.space == Space::Shared) {
        kernel_.shared_variables.push_back(
            {variable.name, place(variable, shared_end), variable.bytes});
        shared_end = align_up(shared_end + kSharedGap, kLineBytes);
        kernel_.static_shared_bytes =
            align_up(kernel_.static_shared_bytes, variable.alignment) + variable.bytes;
      }
    }
  }
  kernel_.dynamic_shared_offset = shared_end;
  for (const std::string_view name : dynamic) symbols_[name] = shared_end;
}

// PTX has thousands of single-use registers. Sharing their slots keeps a warp in the L1 cache.
void Decoder::find_lifetimes() {
  lifetimes_.resize(body_.register_bytes.size());
  int run = 0;
  for (size_t i = 0; i < body_.statements.size(); ++i) {
    const Statement& statement = body_.statements[i];
    if (statement.opcode.empty()) ++run;
    for_each_term(statement, [&](const Term& term) {
      if (term.reg < 0) return;
      Lifetime& life = lifetimes_[term.reg];
      if (life.run < 0) {
        life.run = run;
        life.transient = !statement.guard && !statement.operands[0].is_address &&
                         std::ranges::contains(statement.operands[0].terms, term.reg, &Term::reg);
      } else if (life.run != run || (life.last_use == i && life.first_use == i)) {
        life.transient = false;
      }
      life.first_use = std::min(life.first_use, i);
      life.last_use = i;
    });
  }
}

void Decoder::release_slots(size_t statement) {
  for_each_term(*statement_, [&](const Term& term) {
    if (term.reg < 0) return;
    Lifetime& life = lifetimes_[term.reg];
    if (life.transient && life.last_use == statement && life.slot != kNoSlot) {
      temporaries_.emplace_back(std::exchange(life.slot, kNoSlot), body_.register_bytes[term.reg]);
    }
  });
  for (const auto& [slot, bytes] : temporaries_) free_slots_[bytes == 8].push_back(slot);
  temporaries_.clear();
}

void Decoder::decode_statement() {
  if (opcode().empty()) {
    const int next = block_at(statement_->label);
    if (!kernel_.blocks[next].targets.empty() || next == block_) refuse();
    kernel_.blocks[std::exchange(block_, next)].targets = {next};
    return;
  }
  modifiers_ = statement_->modifiers;
  guard_ = kNoSlot;
  if (const std::optional<Term>& guard = statement_->guard) guard_ = source(*guard, 1);
  if (take("approx") || take("full")) {
    throw Fault(cudaErrorNotSupported,
                "approximate instructions have no exact result to simulate, at {}",
                kernel_.ptx->quote(statement_->line));
  }
  ++kernel_.blocks[block_].statements;
  const bool known = decode_control_flow() || decode_move(*this) || decode_conversion(*this) ||
                     decode_memory(*this) || decode_collective(*this);
  if (!known) has_float_type() ? decode_float(*this) : decode_integer(*this);
  if (!modifiers_.empty()) refuse();
  for (const Instruction& in : widenings_) emit(in);
  widenings_.clear();
}

bool Decoder::decode_control_flow() {
  using End = BasicBlock::End;
  if (opcode() == "bra" || opcode() == "ret" || opcode() == "exit") {
    take("uni");
    const int target = opcode() == "bra" ? block_at(terms(0)[0].symbol) : kExit;
    if (guard_ == kNoSlot) {
      end_block(End::Jump, kNoSlot, {target});
    } else {
      end_block(End::Branch, guard_, {static_cast<int>(kernel_.blocks.size()), target});
    }
  } else if (opcode() == "brx") {
    take("uni");
    if (!take("idx") || guard_ != kNoSlot) refuse();
    std::vector<int> targets;
    for (const std::string_view label : body_.jump_tables[terms(1)[0].symbol]) {
      targets.push_back(block_at(label));
    }
    end_block(End::Indexed, source(0, 4), std::move(targets));
  } else if (opcode() == "trap") {
    emit({.run = [](const Instruction&, Warp&, Mask) {
      throw Fault(cudaErrorLaunchFailure, "trap");
    }});
  } else {
    return false;
  }
  return true;
}

/// Code continues in a new block, whose index is the number of blocks before the call.
void Decoder::end_block(BasicBlock::End end, Slot selector, std::vector<int> targets) {
  BasicBlock& block = kernel_.blocks[block_];
  block.end = end;
  block.selector = selector;
  block.targets = std::move(targets);
  block.line = statement_->line;
  block_ = new_block();
}

int Decoder::new_block() {
  kernel_.blocks.emplace_back();
  return static_cast<int>(kernel_.blocks.size()) - 1;
}

int Decoder::block_at(std::string_view label) {
  const auto [found, is_new] = labels_.try_emplace(label);
  if (is_new) found->second = new_block();
  return found->second;
}

Slot Decoder::converge(size_t operand) {
  const Slot members = source(operand, 4);
  end_block(BasicBlock::End::Jump, kNoSlot, {static_cast<int>(kernel_.blocks.size())});
  return kernel_.blocks[block_].members = members;
}

void Decoder::barrier() {
  if (guard_ != kNoSlot) refuse();
  end_block(BasicBlock::End::Barrier, kNoSlot, {static_cast<int>(kernel_.blocks.size())});
}

void Decoder::refuse() const {
  unsupported(std::format("the instruction at {}", kernel_.ptx->quote(statement_->line)));
}

const std::vector<Term>& Decoder::terms(size_t operand) const {
  if (operand >= operand_count()) refuse();
  return statement_->operands[operand].terms;
}

bool Decoder::take(std::string_view modifier) { return std::erase(modifiers_, modifier) > 0; }

std::string_view Decoder::take_one(std::initializer_list<std::string_view> choices) {
  for (const std::string_view choice : choices) {
    if (take(choice)) return choice;
  }
  return {};
}

Type Decoder::take_type() {
  for (auto modifier = modifiers_.begin(); modifier != modifiers_.end(); ++modifier) {
    if (const std::optional<Type> type = parse_type(*modifier)) {
      modifiers_.erase(modifier);
      return *type;
    }
  }
  refuse();
}

bool Decoder::has_float_type() const {
  return std::ranges::any_of(modifiers_, [](auto name) { return name == "f32" || name == "f64"; });
}

Space Decoder::take_space() {
  return parse_space(take_one({"global", "const", "shared", "shared::cta", "local", "param"}))
      .value_or(Space::Generic);
}

Slot Decoder::fresh_slot(size_t bytes) {
  const Slot slot = kernel_.register_file_bytes;
  kernel_.register_file_bytes += kWarpSize * (bytes == 8 ? 8 : 4);
  return slot;
}

Slot Decoder::recycled_slot(size_t bytes) {
  std::vector<Slot>& available = free_slots_[bytes == 8];
  if (available.empty()) return fresh_slot(bytes);
  const Slot slot = available.back();
  available.pop_back();
  return slot;
}

Slot Decoder::register_slot(int reg) {
  Lifetime& life = lifetimes_[reg];
  const size_t bytes = body_.register_bytes[reg];
  if (life.slot == kNoSlot) life.slot = life.transient ? recycled_slot(bytes) : fresh_slot(bytes);
  return life.slot;
}

Slot Decoder::temporary(size_t bytes) {
  return temporaries_.emplace_back(recycled_slot(bytes), bytes).first;
}

Slot Decoder::constant(uint64_t value, size_t bytes) {
  const auto [found, is_new] = constants_.try_emplace({value, bytes == 8});
  if (is_new) {
    found->second = fresh_slot(bytes);
    kernel_.constants.push_back({found->second, value, bytes == 8});
  }
  return found->second;
}

Slot Decoder::special_register(std::string_view name) {
  static constexpr std::array<std::string_view, 11> kNames{
      "%tid",         "%ntid",        "%ctaid",       "%nctaid",      "%laneid",     "%warpid",
      "%lanemask_eq", "%lanemask_lt", "%lanemask_le", "%lanemask_gt", "%lanemask_ge"};
  const size_t dot = name.find('.');
  const int axis = dot == std::string_view::npos ? 0 : name.back() - 'x';
  const size_t index = std::ranges::find(kNames, name.substr(0, dot)) - kNames.begin();
  if (index == kNames.size() || axis < 0 || axis > 2) refuse();
  for (const SpecialRegister& known : kernel_.special_registers) {
    if (known.kind == index && known.axis == axis) return known.slot;
  }
  kernel_.special_registers.push_back({fresh_slot(4), SpecialRegister::Kind(index), axis});
  return kernel_.special_registers.back().slot;
}

Slot Decoder::source(const Term& term, size_t bytes) {
  if (term.reg < 0) {
    if (term.symbol.empty()) return constant(term.value, bytes);
    const auto symbol = symbols_.find(term.symbol);
    if (symbol != symbols_.end()) return constant(symbol->second + term.value, bytes);
    if (term.symbol == "%globaltimer") {
      if (bytes != 8) refuse();
      if (kernel_.clock == kNoSlot) kernel_.clock = fresh_slot(8);
      return kernel_.clock;
    }
    if (bytes == 8) refuse();
    return special_register(term.symbol);
  }
  const Slot slot = register_slot(term.reg);
  if (term.negated) return compute([](uint32_t p) { return p ^ 1; }, slot);
  if ((body_.register_bytes[term.reg] == 8) == (bytes == 8)) return slot;
  if (bytes == 8) refuse();
  return compute([](uint64_t a) { return static_cast<uint32_t>(a); }, slot);
}

Slot Decoder::result(const Term& term, size_t bytes, bool is_signed) {
  if (term.symbol == "_") return temporary(bytes);
  if (term.reg < 0) refuse();
  const Slot slot = register_slot(term.reg);
  if ((body_.register_bytes[term.reg] == 8) == (bytes == 8)) return slot;
  if (bytes == 8) refuse();
  const Handler widen = is_signed ? lanewise([](int32_t a) -> int64_t { return a; })
                                  : lanewise([](uint32_t a) -> uint64_t { return a; });
  const Slot narrow = temporary(bytes);
  widenings_.push_back({.run = widen, .results = {slot}, .sources = {narrow}});
  return narrow;
}

void Decoder::bind_address(Instruction& in, size_t operand) {
  Term base = terms(operand)[0];
  in.offset = std::exchange(base.value, 0);
  in.wide_address = base.reg < 0 || body_.register_bytes[base.reg] == 8;
  in.sources[0] = source(base, in.wide_address ? 8 : 4);
}

void Decoder::emit(Instruction in) {
  in.guard = guard_;
  in.line = statement_->line;
  kernel_.blocks[block_].code.push_back(in);
}

void Decoder::set_rounding(std::string_view modifier) {
  if (modifier.empty() || modifier == "rn") return;
  Instruction& in = kernel_.blocks[block_].code.back();
  in.rounded = std::exchange(in.run, run_rounded);
  in.rounding = modifier == "rz" ? FE_TOWARDZERO : modifier == "rm" ? FE_DOWNWARD : FE_UPWARD;
}

void Decoder::map(Handler run, size_t result_bytes, bool is_signed,
                  std::span<const size_t> source_bytes) {
  if (operand_count() != source_bytes.size() + 1 || terms(0).size() != 1) refuse();
  Instruction in{.run = run};
  for (size_t i = 0; i < source_bytes.size(); ++i) in.sources[i] = source(i + 1, source_bytes[i]);
  in.results[0] = result(terms(0)[0], result_bytes, is_signed);
  emit(in);
}

}  // namespace ab::sim
