#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

namespace ab::launcher {

/// The list of the files that runs have written to one directory, stored there in a hidden file. A
/// file is identified by its name, size and modification time, so one that the user has changed or
/// replaced is no longer listed.
class OutputManifest {
 public:
  /// Reads the manifest of `directory`. It is empty if there is none.
  explicit OutputManifest(std::filesystem::path directory);

  bool contains(const std::filesystem::path& file) const;
  /// Returns the files of the directory that are listed.
  std::vector<std::filesystem::path> find_files() const;

  /// Lists `file`, which may still have to be moved into the directory.
  void add(const std::filesystem::path& file);
  void clear() { records_.clear(); }
  /// Replaces the stored manifest atomically, or removes it if the list is empty.
  void save() const;

 private:
  std::filesystem::path directory_;
  std::set<std::string> records_;
};

}  // namespace ab::launcher
