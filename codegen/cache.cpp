#include "codegen/cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <format>
#include <mutex>
#include <optional>
#include <print>
#include <vector>

#include "ir/error.h"
#include "ir/files.h"

namespace ab::codegen {
namespace {

namespace fs = std::filesystem;

constexpr const char* kHelp = "\n  help: set ANABRANCH_CACHE_DIR to a folder of your own";
constexpr uint64_t kDefaultCacheBytes = 1 << 30;

fs::path variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool is_writable_by_others(const struct stat& status) {
  return (status.st_uid != geteuid() && status.st_uid != 0) ||
         (status.st_mode & (S_IWGRP | S_IWOTH));
}

/// What the cache holds is run as code, so nobody else may be able to put anything there.
void prepare(const fs::path& directory) {
  std::error_code ignored;
  fs::create_directories(directory.parent_path(), ignored);
  mkdir(directory.c_str(), S_IRWXU);
  struct stat status{};
  if (stat(directory.c_str(), &status) != 0 || !S_ISDIR(status.st_mode)) return;
  if (is_writable_by_others(status)) {
    throw Error(
        std::format("other users can write to the kernel cache {}{}, or run chmod go-w on this one",
                    directory.string(), kHelp));
  }
}

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return std::format("{:016x}{:016x}", hash.high64, hash.low64);
}

/// An entry ends with this, which ties its content to its name.
std::string seal(const fs::path& entry, std::string_view content) {
  return digest(entry.filename().string() + digest(content));
}

std::optional<std::string> read_intact(const fs::path& entry) {
  // The file is checked as well as its directory, whose permissions may have been wider before.
  struct stat status{};
  if (lstat(entry.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      is_writable_by_others(status))
    return std::nullopt;
  try {
    const std::string bytes = read_file(entry);
    std::string content = bytes.substr(0, bytes.size() - digest("").size());
    if (bytes.substr(content.size()) == seal(entry, content)) return content;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a miss
  }
  return std::nullopt;
}

void store(const fs::path& entry, const std::string& content) {
  if (!entry.has_parent_path()) throw Error("there is no home folder");
  const TemporaryDirectory work(entry.parent_path());
  const fs::path draft = work.path() / entry.filename();
  write_file(draft, content + seal(entry, content));
  std::error_code ignored;
  fs::permissions(draft, fs::perms::group_write | fs::perms::others_write, fs::perm_options::remove,
                  ignored);
  publish(draft, entry);
}

/// Sets the access time, which mounts with `noatime` or `relatime` do not keep current.
void mark_used(const fs::path& entry) {
  const timespec times[] = {{0, UTIME_NOW}, {0, UTIME_OMIT}};
  utimensat(AT_FDCWD, entry.c_str(), times, 0);
}

uint64_t get_cache_capacity() {
  const std::string text = variable("ANABRANCH_CACHE_BYTES");
  if (text.empty()) return kDefaultCacheBytes;
  uint64_t bytes = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), bytes);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw Error(std::format(
        "the environment variable ANABRANCH_CACHE_BYTES is '{}', not a number of bytes", text));
  }
  return bytes;
}

/// Removes the least recently used entries until the rest fit in `capacity` bytes. Only a file with
/// a valid checksum is an entry, so other files in the directory stay.
void evict_entries(const fs::path& directory, uint64_t capacity) {
  struct Candidate {
    std::pair<int64_t, int64_t> access_time;
    uint64_t size;
    fs::path path;
  };
  const size_t name_length = digest("").size();
  std::vector<Candidate> candidates;
  uint64_t total_size = 0;
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(directory, ignored)) {
    struct stat status{};
    if (path.stem().native().size() != name_length || lstat(path.c_str(), &status) != 0) continue;
    candidates.push_back({{status.st_atim.tv_sec, status.st_atim.tv_nsec},
                          static_cast<uint64_t>(status.st_size),
                          path});
    total_size += status.st_size;
  }
  std::ranges::sort(candidates, {}, &Candidate::access_time);
  for (const Candidate& candidate : candidates) {
    if (total_size <= capacity) return;
    if (read_intact(candidate.path)) fs::remove(candidate.path, ignored);
    total_size -= candidate.size;
  }
}

/// A folder for the compiler, in the cache if there is no other.
std::unique_ptr<TemporaryDirectory> workplace(const fs::path& cache) {
  try {
    return std::make_unique<TemporaryDirectory>(variable("TMPDIR").empty() ? "/tmp"
                                                                           : variable("TMPDIR"));
  } catch (const Error&) {
    if (cache.empty()) throw;
    return std::make_unique<TemporaryDirectory>(cache);
  }
}

}  // namespace

fs::path cache_directory() {
  if (!variable("ANABRANCH_CACHE_DIR").empty())
    return fs::absolute(variable("ANABRANCH_CACHE_DIR"));
  if (variable("XDG_CACHE_HOME").is_absolute()) return variable("XDG_CACHE_HOME") / "anabranch";
  if (variable("HOME").is_absolute()) return variable("HOME") / ".cache" / "anabranch";
  return {};
}

std::string describe_cache() {
  const fs::path directory = cache_directory();
  if (directory.empty()) throw Error(std::format("there is no home folder{}", kHelp));
  prepare(directory);
  try {
    const TemporaryDirectory trial(directory);
  } catch (const Error& error) {
    throw Error(std::format("{}{}", error.what(), kHelp));
  }
  return directory;
}

CacheEntry cached(const std::string& recipe, const std::string& extension,
                  const std::function<void(const fs::path&)>& build) {
  const fs::path directory = cache_directory(), entry = directory / (digest(recipe) + extension);
  if (!directory.empty()) {
    prepare(directory);
    if (std::optional<std::string> content = read_intact(entry)) {
      mark_used(entry);
      return {std::move(*content)};
    }
  }
  const uint64_t capacity = get_cache_capacity();
  const std::unique_ptr<TemporaryDirectory> work = workplace(directory);
  const fs::path draft = work->path() / entry.filename();
  build(draft);
  std::string content = read_file(draft);
  try {
    store(entry, content);
    evict_entries(directory, capacity);
  } catch (const Error& error) {
    static std::once_flag warned;
    std::call_once(warned, [&] {
      std::print(stderr,
                 "anabranch: warning: kernels are compiled at every start, since the kernel cache "
                 "is unusable: {}{}\n",
                 error.what(), kHelp);
    });
  }
  return {std::move(content)};
}

}  // namespace ab::codegen
