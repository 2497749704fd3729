#pragma once

#include <filesystem>
#include <functional>
#include <string>

namespace ab::codegen {

/// $ANABRANCH_CACHE_DIR, else "anabranch" in $XDG_CACHE_HOME or ~/.cache. Empty without any of
/// them.
std::filesystem::path cache_directory();

/// The folder, for people. Throws Error, with the fix, unless it is safe and can be written to.
std::string describe_cache();

struct CacheEntry {
  std::string content;
};

/// The file built from `recipe`, which must cover the source, the flags, the compiler's version and
/// the machine. If it is missing or damaged, `build` writes it at the path that it is given.
/// Entries appear whole or not at all, so any number of processes may share the cache. One that
/// cannot be written to is only read, with a warning. A new entry evicts the least recently used
/// ones beyond $ANABRANCH_CACHE_BYTES.
CacheEntry cached(const std::string& recipe, const std::string& extension,
                  const std::function<void(const std::filesystem::path&)>& build);

}  // namespace ab::codegen
