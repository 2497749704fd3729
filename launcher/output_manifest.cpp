#include "launcher/output_manifest.h"

#include <sys/stat.h>

#include <format>
#include <fstream>

#include "ir/files.h"

namespace ab::launcher {
namespace {

namespace fs = std::filesystem;

constexpr const char* kManifestName = ".anabranch.manifest";

/// Returns the manifest line for `file`, or an empty string if it is not a regular file.
std::string format_record(const fs::path& file) {
  struct stat status{};
  if (lstat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  return std::format("{} {}.{:09} {}", status.st_size, status.st_mtim.tv_sec,
                     status.st_mtim.tv_nsec, file.filename().string());
}

}  // namespace

OutputManifest::OutputManifest(fs::path directory) : directory_(std::move(directory)) {
  std::ifstream file(directory_ / kManifestName);
  for (std::string line; std::getline(file, line);) {
    if (!line.empty()) records_.insert(line);
  }
}

bool OutputManifest::contains(const fs::path& file) const {
  return records_.contains(format_record(file));
}

std::vector<fs::path> OutputManifest::find_files() const {
  std::vector<fs::path> files;
  if (records_.empty()) return files;
  for (const fs::path& file : fs::directory_iterator(directory_)) {
    if (contains(file)) files.push_back(file);
  }
  return files;
}

void OutputManifest::add(const fs::path& file) { records_.insert(format_record(file)); }

void OutputManifest::save() const {
  if (records_.empty()) {
    fs::remove(directory_ / kManifestName);
    return;
  }
  std::string text;
  for (const std::string& record : records_) text += record + '\n';
  replace_file(directory_ / kManifestName, text);
}

}  // namespace ab::launcher
