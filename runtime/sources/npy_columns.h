#pragma once

#include <filesystem>
#include <map>
#include <memory>

#include "runtime/source.h"

namespace ab {

/// A memory-mapped .npy file for each field, with the samples along its first axis. Any order of
/// axes or bytes will do.
class NpyColumns final : public Source {
 public:
  explicit NpyColumns(const std::map<std::string, std::filesystem::path>& files);

  std::vector<ir::Field> fields() const override;
  size_t size() const override;
  Samples read(std::span<const int64_t> ids, std::span<const ir::Field> wanted) const override;
  uint64_t fingerprint() const override { return fingerprint_; }
  void check_unchanged() const override;
  std::vector<std::filesystem::path> get_array_files() const override;

 private:
  class File;

  std::map<std::string, std::shared_ptr<const File>> files_;
  uint64_t fingerprint_;
};

}  // namespace ab
