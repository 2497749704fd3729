#pragma once

#include <span>
#include <string>
#include <vector>

#include "passes/plan.h"

namespace ab::codegen {

/// One 64-bit word of the table through which a kernel reaches everything. The backend fills it in
/// for each batch, so no size or address is ever compiled in.
struct Binding {
  enum class Kind : uint8_t {
    Size,         ///< the number of samples
    Seed,         ///< its value
    Epoch,        ///< its value
    Parameter,    ///< the value of run-time parameter `index`, as an ir::Scalar
    Ids,          ///< i64 a sample
    Occurrences,  ///< u32 a sample, or 0
    Status,       ///< i32 a sample, 0 at the start
    List,         ///< the i32 samples of list `index`
    Count,        ///< the i32 length of list `index`
    Field,        ///< input `index`: dense if its type is static, else a View a sample
    Extern,       ///< the result of extern `index`: a Decoded a sample
    Mailbox,      ///< for host callbacks: a DeviceMailbox a sample, or one HostMailbox
    Constant,     ///< the elements of `Plan::constants[index]`
    Spill,        ///< `Source::spills[index]`: a scalar or a View a sample
    Pool,         ///< the slots of pool `index`; Slots if it grows on demand
    Output,       ///< output `index`: dense, or else a View a sample
    ScratchHeap,  ///< the heap of slots that grow
    OutputHeap,   ///< the heap of a ragged output
    Share,        ///< on the host, a ShareWork function
    Clock,        ///< on the host, a HostClock
  };
  Kind kind;
  int index = 0;
  bool operator==(const Binding&) const = default;
};

struct Kernel {
  /// Of its entry point. Kernels with equal text have equal names.
  std::string name;
  std::string text;
  std::vector<Binding> table;
};

/// A CUDA entry point is `void(const u64* table)`, on a grid whose width is its node's `tiles`,
/// and whose height is any number of blocks that share the samples. A host entry point is
/// `void(const u64* table, i32 begin, i32 end)`, and its pools hold the slots of one sample.
struct Source {
  /// One for each node of the plan; that of a split has only the binding of its selector.
  std::vector<Kernel> kernels;
  /// Values that one node computes and another reads.
  ir::Values spills;
};

enum class Style : uint8_t {
  /// What backends compile. Nothing that the user typed is in it, so equal structure is equal text.
  Plain,
  /// The same code for people, with the user's names and the place that each part comes from.
  Annotated,
};

Source emit(const Plan& plan, Style style = Style::Plain);

/// The text of each distinct kernel.
std::string distinct_text(std::span<const Kernel> kernels);
/// The same after the prelude. It compiles by itself, without headers.
std::string translation_unit(Target target, std::span<const Kernel> kernels);

}  // namespace ab::codegen
