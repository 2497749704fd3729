#include "runtime/sources/shard_patterns.h"

#include <glob.h>

#include <algorithm>
#include <cstdio>
#include <format>
#include <memory>

#include "ir/error.h"

namespace ab {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kMaxShardsInRange = 1'000'000;

/// Returns one pattern for each alternative of the first "{a,b}", or none if it has no braces.
std::vector<std::string> split_alternatives(const std::string& pattern) {
  std::vector<size_t> separators;
  int depth = 0;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const char character = pattern[i];
    if (character == '\\') ++i;
    if (character == '{') ++depth;
    if (depth == 1 && (character == '{' || character == ',' || character == '}'))
      separators.push_back(i);
    if (character != '}' || depth == 0) continue;
    --depth;
    if (depth > 0) continue;
    std::vector<std::string> alternatives;
    for (size_t n = 1; n < separators.size(); ++n) {
      const size_t begin = separators[n - 1] + 1;
      alternatives.push_back(pattern.substr(0, separators.front()) +
                             pattern.substr(begin, separators[n] - begin) + pattern.substr(i + 1));
    }
    return alternatives;
  }
  return {};
}

/// Appends the matches of a pattern that has no range, in no particular order.
void match_shards(const std::string& pattern, const fs::path& root,
                  std::vector<std::string>& files) {
  if (std::error_code ignored; fs::exists(root / pattern, ignored))
    return files.push_back(root / pattern);
  const std::vector<std::string> alternatives = split_alternatives(pattern);
  for (const std::string& alternative : alternatives) match_shards(alternative, root, files);
  if (!alternatives.empty()) return;
  std::string literal_root;
  for (const char c : root.string()) literal_root += c == '/' ? "/" : std::string{'\\', c};
  glob_t matches{};
  glob((fs::path(literal_root) / pattern).c_str(), GLOB_NOSORT, nullptr, &matches);
  const std::unique_ptr<glob_t, decltype(&globfree)> owner(&matches, globfree);
  if (matches.gl_pathc == 0) throw Error((root / pattern).string() + ": there is no such shard");
  files.insert(files.end(), matches.gl_pathv, matches.gl_pathv + matches.gl_pathc);
}

}  // namespace

void expand_shard_pattern(const std::string& pattern, const fs::path& root,
                          std::vector<std::string>& files) {
  for (size_t open = 0; (open = pattern.find('{', open)) != pattern.npos; ++open) {
    unsigned first = 0, last = 0;
    int first_end = 0, end = 0;
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): nine digits always fit
    if (std::sscanf(&pattern[open], "{%9u%n..%9u}%n", &first, &first_end, &last, &end) != 2 || !end)
      continue;
    if (last - first >= kMaxShardsInRange)
      throw Error(std::format("{}: a range must ascend, over at most a million shards", pattern));
    for (unsigned number = first; number <= last; ++number) {
      expand_shard_pattern(std::format("{}{:0{}}{}", pattern.substr(0, open), number, first_end - 1,
                                       pattern.substr(open + end)),
                           root, files);
    }
    return;
  }
  const auto previous_count = std::ssize(files);
  match_shards(pattern, root, files);
  // By bytes, as the order must not depend on the locale.
  std::sort(files.begin() + previous_count, files.end());
}

}  // namespace ab
