#pragma once

#include "frontend/value.h"

// The XXH64 hash function, traced. Seeds, words and hashes are int64 scalars that hold unsigned
// bits.
namespace ab::xxh64 {

/// Hashes the 8 little-endian bytes of `word`.
Value hash_word(const Value& word, const Value& seed);
/// Hashes a uint8 vector of any length.
Value hash_vector(const Value& bytes, const Value& seed);
/// Returns the unsigned remainder of `hash`. `bucket_count` is from 1 to 2^59.
Value find_bucket(const Value& hash, const Value& bucket_count);

}  // namespace ab::xxh64
