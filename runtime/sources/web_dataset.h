#pragma once

#include <filesystem>

#include "runtime/sources/file_version.h"
#include "runtime/sources/table.h"

namespace ab {

/// Uncompressed tar files in which neighbouring members with one key make a sample. A key is the
/// path up to the first dot of its last part, and what follows is the extension. The shards are
/// indexed once, so the samples can come in any order.
class WebDataset : public Table {
 public:
  /// Each pattern is relative to `root`, and may have wildcards, "{a,b}" and "{000..099}". A
  /// column's `from` are extensions. Without columns there are "image" and "label".
  WebDataset(const std::vector<std::string>& patterns, const std::filesystem::path& root,
             const std::vector<ColumnSpec>& columns = {});

  /// "image" from .jpg, .jpeg, .png or .webp, and "label" from .cls.
  static std::vector<ColumnSpec> default_columns();

  std::string describe(int64_t id) const override;
  uint64_t fingerprint() const override { return fingerprint_; }

 private:
  std::string fetch(std::string_view cell) const override;

  std::vector<std::string> shards_;
  std::vector<FileVersion> versions_;  ///< of the shards, when they were indexed
  std::vector<size_t> shard_ends_;     ///< as ids
  PackedStrings keys_;
  uint64_t fingerprint_ = 0;
};

}  // namespace ab
