#pragma once

#include <optional>

#include "frontend/registry.h"

// Ops for the columns of tables. On scalars, with tables that are lists, they make no tensor, so a
// pipeline of them still runs a sample in each SIMD lane.
namespace ab {

/// The most bins that `bincount` gives: their counts fit a GPU block's shared memory.
inline constexpr int kMaxBins = 8192;

/// `value` in place of None and of each NaN.
Object fill_missing(const Object& x, const Value& value);
/// How many of the rising `boundaries` are below `x`; with `right`, below or equal. As int64.
Value bucketize(const Value& x, const Object& boundaries, bool right = false);
/// int64 counts of each value, in `length` bins, or else as many as the values or `minlength` need.
Value bincount(const Value& x, const Value& minlength = 0, std::optional<int> length = {});
/// The entry of `table` at index `x`, or with `keys`, beside the key that equals `x`. Where there
/// is none it gives `fallback`, or without that fails the sample.
Value lookup(const Value& x, const Object& table, const Object& keys = {},
             const std::optional<Value>& fallback = {});
/// XXH64 of an integer's 8 little-endian bytes as an int64. With `buckets`, the remainder of that
/// hash as an unsigned number. Throws CompileError for a uint8 vector of varying length, which may
/// be a text.
Value hash(const Value& x, const std::optional<Value>& buckets = {}, const Value& seed = 0);
/// The same for all the bytes of a uint8 vector, as one scalar.
Value hash_bytes(const Value& data, const std::optional<Value>& buckets = {},
                 const Value& seed = 0);

void register_records(Registry& registry);

}  // namespace ab
