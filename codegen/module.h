#pragma once

#include <format>
#include <string>
#include <unordered_map>

#include "codegen/source.h"

namespace ab::codegen {

/// What the kernels of one plan share while they are written.
struct Module {
  Module(const Plan& lowered, Style chosen);

  /// Where a node finds a value that it does not compute: in a field, or in a spill, which the node
  /// that does compute it will fill.
  Binding column(const ir::Value& value);
  /// The status of a sample that ends at this op.
  std::string status(const ir::Op& op) const;

  const Plan& plan;
  const Style style;
  const ir::ValueMap<ir::Scalar> constants;
  ir::Values spills;
  ir::ValueMap<int> spill_indices;

 private:
  std::unordered_map<const ir::Op*, int> failure_indices_;
};

/// What the functions of one kernel share.
struct Unit {
  explicit Unit(Module& owner) : module(owner) {}

  bool is_cuda() const { return module.plan.target == Target::Cuda; }
  /// The expression for a word of the kernel's table.
  std::string word(Binding::Kind kind, int index = 0);
  /// Each pattern reads from the address of its column.
  std::string sample_key(std::format_string<std::string> id,
                         std::format_string<std::string> occurrence);
  /// Adds a function, unless there is one with the same `tail` (its parameters and body), and
  /// returns its name.
  std::string add_function(const std::string& head, const std::string& stem,
                           const std::string& tail);

  Module& module;
  std::vector<Binding> table;
  std::string functions;
  /// The size of the shared memory that its stages use in turn.
  int64_t shared_words = 0;
  std::unordered_map<const ir::Function*, std::string> callee_names;

 private:
  std::unordered_map<std::string, std::string> names_by_tail_;
};

/// Whether a node's kernel writes no memory that it reads. A tiled kernel computes one stage, and
/// cannot fail a sample.
inline bool has_read_only_inputs(const Node& node) { return node.mapping == Mapping::Tiles; }

/// Whether a node needs its samples' keys.
bool draws(const Node& node);

}  // namespace ab::codegen
