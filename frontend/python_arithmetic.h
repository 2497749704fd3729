#pragma once

#include <functional>
#include <string_view>

#include "frontend/value.h"

namespace ab {

using BinaryOperator = std::function<Value(const Value&, const Value&)>;

/// Returns `operation(a, b)`, where `symbol` is the operator's spelling in Python, or "abs" for
/// `abs(a)`. If the operands are plain numbers in Python, the sample fails where Python would raise
/// ZeroDivisionError, and where it goes on to use an integer that has overflowed its dtype. A spec
/// of version 1 has no such checks.
Value apply_as_python(std::string_view symbol, const BinaryOperator& operation, const Value& a,
                      const Value& b);

}  // namespace ab
