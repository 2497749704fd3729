#pragma once

#include <optional>

#include "frontend/value.h"

namespace ab {

/// Applies `code` to uint64 operands that are given as their int64 bits, and returns a bool or the
/// result's bits. Returns nothing where the IR's signed arithmetic gives the same bits.
std::optional<Value> apply_to_uint64_bits(ir::Opcode code, const Values& bits);

}  // namespace ab
