#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "ir/files.h"
#include "launcher/npy.h"
#include "launcher/output_manifest.h"
#include "runtime/ranks.h"

namespace ab::launcher {

struct OutputOptions {
  std::filesystem::path root;  ///< `--out`; with several ranks, each writes to `root/rank-N`
  Shard shard = {};
  /// Whether an output may replace one of `input_files`, or a file that no earlier run wrote.
  bool overwrite = false;
  std::vector<std::filesystem::path> input_files = {};
};

/// The files of one run. They are written in a hidden directory, and take their names only when all
/// are complete. They replace all files that earlier runs wrote under the same root.
class OutputFolder {
 public:
  /// Throws Error, before any work is done, if the files could not be put in place.
  OutputFolder(OutputOptions options, const std::vector<ir::Field>& outputs);

  const std::filesystem::path& get_directory() const { return directory_; }

  /// The columns must be on the host.
  void append(const Columns& columns, const std::vector<int64_t>& ids);
  /// Publishes the files. Returns how many files of earlier runs were removed and not replaced.
  size_t commit();

 private:
  bool is_input(const std::filesystem::path& file) const;
  void check_targets() const;
  /// Removes the files in `manifest`, except for inputs of this run and those with a draft in
  /// `replacements`. Returns their count.
  size_t remove_stale_files(const OutputManifest& manifest,
                            const std::vector<std::filesystem::path>& replacements = {}) const;
  /// Removes the outputs of runs with another world size, which no current rank replaces.
  size_t remove_stale_ranks() const;

  OutputOptions options_;
  std::filesystem::path directory_;
  /// Inside `directory_` if that exists, else in its nearest ancestor that does.
  TemporaryDirectory drafts_;
  std::map<std::string, std::unique_ptr<ArrayWriter>> writers_;
  std::unique_ptr<ArrayWriter> ids_;
};

}  // namespace ab::launcher
