// Turns PTX statements into instructions that work on 32 lanes at once.
#pragma once

#include <initializer_list>
#include <map>
#include <string_view>
#include <utility>

#include "tests/simulator/kernel.h"

namespace ab::sim {

/// The device addresses of a module's global and constant variables.
using Symbols = std::map<std::string_view, uint64_t>;

/// Throws a Fault that names the first thing in the kernel that the simulator lacks.
Kernel decode_kernel(const Ptx& ptx, const Entry& entry, const Symbols& globals);

/// Sorts blocks topologically with each loop contiguous, and drops those that cannot be reached.
void order_blocks(std::vector<BasicBlock>& blocks);

template <class Function, class Signature = decltype(&Function::operator())>
struct Lanewise;

/// Makes a handler of a scalar lambda. It also runs on inactive lanes, so it must accept any input.
template <class Function, class Result, class... Arguments>
struct Lanewise<Function, Result (Function::*)(Arguments...) const> {
  static constexpr size_t kResultBytes = sizeof(Result);
  static constexpr bool kResultSigned = std::is_integral_v<Result> && std::is_signed_v<Result>;
  static constexpr std::array<size_t, sizeof...(Arguments)> kArgumentBytes{sizeof(Arguments)...};

  static void run(const Instruction& in, Warp& warp, Mask active) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      std::array<Lane<Result>, kWarpSize> out;
      for (int i = 0; i < kWarpSize; ++i) {
        out[i] =
            to_lane(Function{}(from_lane<Arguments>(warp.lanes<Arguments>(in.sources[I])[i])...));
      }
      warp.write(in.results[0], out, active);
    }(std::index_sequence_for<Arguments...>{});
  }
};

template <class Function>
Handler lanewise(Function) {
  return Lanewise<Function>::run;
}

/// Gives each family of instructions the current statement, and takes the code that it decodes to.
class Decoder {
 public:
  Decoder(const Ptx& ptx, const Entry& entry, Symbols globals);
  Kernel decode() &&;

  std::string_view opcode() const { return statement_->opcode; }
  size_t operand_count() const { return statement_->operands.size(); }
  const std::vector<Term>& terms(size_t operand) const;
  [[noreturn]] void refuse() const;

  // A modifier that no one takes makes the statement unsupported.
  bool take(std::string_view modifier);
  /// Takes the first of `choices` that is present, or returns an empty view.
  std::string_view take_one(std::initializer_list<std::string_view> choices);
  Type take_type();
  bool has_float_type() const;
  Space take_space();

  /// These convert where the register's width is not the one asked for.
  Slot source(const Term& term, size_t bytes);
  Slot source(size_t operand, size_t bytes) { return source(terms(operand)[0], bytes); }
  Slot result(const Term& term, size_t bytes, bool is_signed = false);

  Slot constant(uint64_t value, size_t bytes);
  /// A register that lasts until the end of the statement.
  Slot temporary(size_t bytes);
  /// Sets sources[0], offset and wide_address from an operand in brackets.
  void bind_address(Instruction& in, size_t operand);

  /// Appends an instruction under the statement's guard.
  void emit(Instruction in);
  /// Makes the last instruction round as "rn", "rz", "rm" or "rp" says. Empty means "rn".
  void set_rounding(std::string_view modifier);
  /// Holds lanes here until all those named in the operand's mask have arrived. Returns the mask.
  Slot converge(size_t operand);
  void barrier();

  template <class Function, class... Slots>
  void emit(Function, Slot target, Slots... sources) {
    emit({.run = Lanewise<Function>::run, .results = {target}, .sources = {sources...}});
  }

  template <class Function, class... Slots>
  Slot compute(Function function, Slots... sources) {
    const Slot target = temporary(Lanewise<Function>::kResultBytes);
    emit(function, target, sources...);
    return target;
  }

  /// Decodes `op d, a, b, ...` as `d = function(a, b, ...)`.
  template <class Function>
  void map(Function) {
    using L = Lanewise<Function>;
    map(L::run, L::kResultBytes, L::kResultSigned, L::kArgumentBytes);
  }

  /// Calls `visit(T{})` with the first of Types that `type` names. Bit types are unsigned.
  template <class... Types, class Visit>
  void dispatch(Type type, Visit visit) {
    if (!((is<Types>(type) && (visit(Types{}), true)) || ...)) refuse();
  }

 private:
  /// The statements between which a virtual register needs its slot.
  struct Lifetime {
    size_t first_use = SIZE_MAX, last_use = 0;
    int run = -1;            ///< The straight-line run in which it first appears.
    bool transient = false;  ///< Written, then used only within that run.
    Slot slot = kNoSlot;
  };

  template <class T>
  static bool is(Type type) {
    if (type.bytes != sizeof(T)) return false;
    if (std::is_floating_point_v<T>) return type.kind == Type::Float;
    return std::is_signed_v<T> ? type.kind == Type::Signed : type.kind <= Type::Unsigned;
  }

  void map(Handler run, size_t result_bytes, bool is_signed, std::span<const size_t> source_bytes);
  void lay_out_variables();
  void find_lifetimes();
  void decode_statement();
  bool decode_control_flow();
  void release_slots(size_t statement);
  void end_block(BasicBlock::End end, Slot selector, std::vector<int> targets);
  int new_block();
  int block_at(std::string_view label);
  Slot fresh_slot(size_t bytes);
  Slot recycled_slot(size_t bytes);
  Slot register_slot(int reg);
  Slot special_register(std::string_view name);

  Kernel kernel_;
  Body body_;
  Symbols symbols_;
  std::vector<Lifetime> lifetimes_;
  std::array<std::vector<Slot>, 2> free_slots_;  ///< Narrow and wide.
  std::map<std::pair<uint64_t, bool>, Slot> constants_;
  std::map<std::string_view, int> labels_;
  int block_ = 0;

  const Statement* statement_ = nullptr;
  std::vector<std::string_view> modifiers_;
  Slot guard_ = kNoSlot;
  std::vector<std::pair<Slot, size_t>> temporaries_;
  std::vector<Instruction> widenings_;  ///< To run after the statement's own code.
};

// Each returns false, having taken nothing, if the statement is not of its family.
bool decode_move(Decoder& d);
bool decode_conversion(Decoder& d);
bool decode_memory(Decoder& d);
bool decode_collective(Decoder& d);

// Whatever remains is arithmetic, or is refused.
void decode_integer(Decoder& d);
void decode_float(Decoder& d);

}  // namespace ab::sim
