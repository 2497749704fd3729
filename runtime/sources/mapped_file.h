#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "runtime/sources/file_version.h"

namespace ab {

struct GuardedRange;

/// A memory-mapped file that survives being truncated. A read past the file's new end gives zeros
/// where it would raise SIGBUS, and `check_unchanged` then fails.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  ~MappedFile();
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::string_view get_content() const { return *mapping_; }
  /// Throws Error if anything read so far may differ from the content at construction. A file that
  /// was deleted, or replaced by a rename, stays mapped and is unchanged.
  void check_unchanged() const;

 private:
  std::filesystem::path path_;
  FileVersion version_;
  std::shared_ptr<const std::string_view> mapping_;
  GuardedRange* range_;
};

}  // namespace ab
