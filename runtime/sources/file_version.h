#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace ab {

/// The metadata that changes when a file is rewritten or replaced.
struct FileVersion {
  uint64_t inode = 0;  ///< 0 on FUSE file systems, whose inode numbers are not stable
  int64_t size = 0;
  int64_t modified_seconds = 0;
  int64_t modified_nanoseconds = 0;

  bool operator==(const FileVersion&) const = default;

  /// Returns no value if there is no such file.
  static std::optional<FileVersion> read(const std::filesystem::path& path);
  /// Returns whether `path` still has this version.
  bool matches(const std::filesystem::path& path) const;
  /// Returns whether `path` is still the same file, and has been written to since.
  bool was_modified_in_place(const std::filesystem::path& path) const;
};

/// Throws the Error for a file that changed while a source had it open.
[[noreturn]] void throw_file_changed(const std::filesystem::path& path);

}  // namespace ab
