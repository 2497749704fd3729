#include "runtime/sources/file_version.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <format>

#include "ir/error.h"

namespace ab {
namespace {

/// Reports the inode number as 0 unless `has_stable_inode`.
std::optional<FileVersion> stat_file(const std::filesystem::path& path, bool has_stable_inode) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileVersion{has_stable_inode ? status.st_ino : 0, status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec};
}

}  // namespace

std::optional<FileVersion> FileVersion::read(const std::filesystem::path& path) {
  struct statfs file_system{};
  statfs(path.c_str(), &file_system);
  return stat_file(path, file_system.f_type != FUSE_SUPER_MAGIC);
}

bool FileVersion::matches(const std::filesystem::path& path) const {
  return stat_file(path, inode != 0) == *this;
}

bool FileVersion::was_modified_in_place(const std::filesystem::path& path) const {
  const std::optional<FileVersion> current = stat_file(path, inode != 0);
  return current && current->inode == inode && *current != *this;
}

void throw_file_changed(const std::filesystem::path& path) {
  throw Error(
      std::format("{}: the file has changed since the source was opened\n"
                  "  help: open the source again after writing its files",
                  path.string()));
}

}  // namespace ab
