#include "launcher/output_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <format>
#include <optional>
#include <ranges>

namespace ab::launcher {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRankPrefix = "rank-";

fs::path nearest_folder(fs::path path) {
  while (!fs::exists(fs::symlink_status(path))) path = path.parent_path();
  if (!fs::is_directory(path)) throw Error(std::format("{} is not a folder", path.string()));
  return path;
}

/// Returns N for the name "rank-N".
std::optional<int> parse_rank(std::string_view name) {
  if (!name.starts_with(kRankPrefix)) return std::nullopt;
  int rank = 0;
  const auto [end, error] = std::from_chars(name.begin() + kRankPrefix.size(), name.end(), rank);
  return error == std::errc() && end == name.end() ? std::optional(rank) : std::nullopt;
}

/// Serializes the commits of processes that share a directory, as under `--no-shard`, on file
/// systems that support locks.
class DirectoryLock {
 public:
  explicit DirectoryLock(const fs::path& directory)
      : descriptor_(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    flock(descriptor_, LOCK_EX);
  }
  ~DirectoryLock() { close(descriptor_); }
  DirectoryLock(const DirectoryLock&) = delete;
  DirectoryLock& operator=(const DirectoryLock&) = delete;

 private:
  int descriptor_;
};

}  // namespace

OutputFolder::OutputFolder(OutputOptions options, const std::vector<ir::Field>& outputs)
    : options_(std::move(options)),
      directory_(options_.shard.world_size > 1
                     ? options_.root / std::format("{}{}", kRankPrefix, options_.shard.rank)
                     : options_.root),
      drafts_(nearest_folder(fs::absolute(directory_))) {
  for (const ir::Field& output : outputs) {
    writers_[output.name] = ArrayWriter::create(drafts_.path() / output.name, output.type);
  }
  ids_ = ArrayWriter::create(drafts_.path() / "ids", {DType::I64});
  if (!fs::exists(directory_)) return;
  const DirectoryLock lock(directory_);
  check_targets();
}

bool OutputFolder::is_input(const fs::path& file) const {
  return std::ranges::any_of(options_.input_files, [&](const fs::path& input) {
    std::error_code missing;
    return fs::equivalent(input, file, missing);
  });
}

void OutputFolder::check_targets() const {
  const OutputManifest manifest(directory_);
  for (const fs::directory_entry& draft : fs::directory_iterator(drafts_.path())) {
    const fs::path target = directory_ / draft.path().filename();
    if (fs::is_directory(target)) throw Error(std::format("{} is a folder", target.string()));
    if (options_.overwrite || !fs::exists(fs::symlink_status(target))) continue;
    if (manifest.contains(target) && !is_input(target)) continue;
    throw Error(
        std::format("{} {}\n  help: choose another directory for --out, or pass --overwrite to "
                    "replace the file",
                    target.string(),
                    is_input(target) ? "is an input of this run"
                                     : "exists, and is not an unchanged output of an earlier run"));
  }
}

void OutputFolder::append(const Columns& columns, const std::vector<int64_t>& ids) {
  for (const auto& [name, writer] : writers_) writer->append(columns.at(name), ids.size());
  ids_->append({{DType::I64}, ids.data()}, ids.size());
}

size_t OutputFolder::remove_stale_files(const OutputManifest& manifest,
                                        const std::vector<fs::path>& replacements) const {
  size_t removed_count = 0;
  for (const fs::path& file : manifest.find_files()) {
    if (is_input(file) || std::ranges::contains(replacements, file.filename(), &fs::path::filename))
      continue;
    removed_count += fs::remove(file);
  }
  return removed_count;
}

size_t OutputFolder::remove_stale_ranks() const {
  const int world_size = options_.shard.world_size;
  std::vector<fs::path> directories;
  if (world_size > 1) directories.push_back(options_.root);
  for (const fs::directory_entry& entry : fs::directory_iterator(options_.root)) {
    const std::optional<int> rank = parse_rank(entry.path().filename().string());
    if (rank && (world_size == 1 || *rank >= world_size) && entry.is_directory())
      directories.push_back(entry.path());
  }
  size_t removed_count = 0;
  for (const fs::path& directory : directories) {
    OutputManifest manifest(directory);
    if (manifest.find_files().empty()) continue;
    removed_count += remove_stale_files(manifest);
    manifest.clear();
    manifest.save();
    rmdir(directory.c_str());  // Fails if any other file remains.
  }
  return removed_count;
}

size_t OutputFolder::commit() {
  auto drafts = writers_ | std::views::values | std::views::transform(&ArrayWriter::finish) |
                std::ranges::to<std::vector>();
  drafts.push_back(ids_->finish());
  for (const fs::path& draft : drafts) flush_to_disk(draft);
  fs::create_directories(directory_);
  const DirectoryLock lock(directory_);
  check_targets();  // A file may have appeared during the run.

  // The manifest lists both the old and the new files meanwhile, in case this process is killed.
  OutputManifest manifest(directory_);
  for (const fs::path& draft : drafts) manifest.add(draft);
  manifest.save();
  // ids.npy goes first and comes back last, so with it all of these files are from one run.
  fs::remove(directory_ / drafts.back().filename());
  size_t removed_count = remove_stale_files(manifest, drafts);
  if (options_.shard.rank == 0) removed_count += remove_stale_ranks();
  manifest.clear();
  for (const fs::path& draft : drafts) {
    const fs::path target = directory_ / draft.filename();
    publish(draft, target);
    manifest.add(target);
  }
  manifest.save();
  return removed_count;
}

}  // namespace ab::launcher
