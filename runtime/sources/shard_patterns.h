#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace ab {

/// Appends the files that match `pattern`, relative to `root`. It may have wildcards, "{a,b}" and
/// "{000..099}". Throws Error if any name that the braces produce matches no file.
void expand_shard_pattern(const std::string& pattern, const std::filesystem::path& root,
                          std::vector<std::string>& files);

}  // namespace ab
