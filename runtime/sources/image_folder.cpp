#include "runtime/sources/image_folder.h"

#include <strings.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <format>
#include <map>

#include "ir/files.h"

namespace ab {
namespace {

namespace fs = std::filesystem;

/// Formats that cannot be decoded count too: such a file is then an error, not silently missing.
bool is_image_name(const fs::path& name) {
  static constexpr std::array kExtensions{".jpg",  ".jpeg", ".jpe",  ".jfif", ".png",  ".webp",
                                          ".bmp",  ".ppm",  ".pgm",  ".tif",  ".tiff", ".gif",
                                          ".heic", ".heif", ".avif", ".jp2",  ".jxl"};
  const std::string extension = name.extension();
  return std::ranges::any_of(
      kExtensions, [&](const char* known) { return strcasecmp(known, extension.c_str()) == 0; });
}

struct Listing {
  std::vector<std::string> folders, images;
};

Listing list(const fs::path& folder) {
  Listing listing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with('.') || name == "__MACOSX") continue;
    std::error_code broken_link;
    if (entry.is_directory(broken_link)) {
      listing.folders.push_back(name);
    } else if (is_image_name(name) && !entry.is_other(broken_link)) {
      listing.images.push_back(name);
    }
  }
  std::ranges::sort(listing.folders);
  std::ranges::sort(listing.images);
  return listing;
}

/// Collects the images of each folder under `root / folder`. `above` holds the real folders on the
/// way there, so that a link back to one of them is not followed.
void collect(const fs::path& root, const std::string& folder, std::vector<fs::path> above,
             std::map<std::string, std::vector<std::string>>& found) {
  const fs::path real = fs::canonical(root / folder);
  if (std::ranges::contains(above, real)) return;
  above.push_back(real);
  Listing listing = list(root / folder);
  found[folder] = std::move(listing.images);
  for (const std::string& name : listing.folders)
    collect(root, fs::path(folder) / name, above, found);
}

}  // namespace

ImageFolder::ImageFolder(fs::path root) : root_(std::move(root)) {
  try {
    const Listing top = list(root_);
    std::vector<PackedStrings> by_class(top.folders.size());
    tbb::parallel_for(size_t{0}, by_class.size(), [&](size_t label) {
      std::map<std::string, std::vector<std::string>> found;
      collect(root_, top.folders[label], {fs::canonical(root_)}, found);
      for (const auto& [folder, names] : found) {
        for (const std::string& name : names)
          by_class[label].push_back(std::format("{}/{}", folder, name));
      }
    });
    std::string empty_class;
    for (size_t label = 0; label < by_class.size(); ++label) {
      const PackedStrings names = std::move(by_class[label]);
      for (size_t i = 0; i < names.size(); ++i) files_.push_back(names[i]);
      if (labels_.size() == files_.size()) empty_class = top.folders[label];
      labels_.resize(files_.size(), static_cast<int32_t>(label));
    }
    if (files_.size() > 0 && !top.images.empty()) {
      throw Error(std::format(
          "{} lies beside the class folders, so it has no label\n  help: move it into one",
          (root_ / top.images[0]).string()));
    }
    if (files_.size() > 0 && !empty_class.empty()) {
      throw Error(std::format(
          "{} holds no images, but as a class it would shift the labels\n  help: move it elsewhere",
          (root_ / empty_class).string()));
    }
    if (files_.size() > 0) classes_ = top.folders;
    for (const std::string& name : top.images) files_.push_back(name);
    labels_.resize(files_.size(), 0);
  } catch (const fs::filesystem_error& error) {
    throw Error(std::format("{}: cannot be listed: {}",
                            (error.path1().empty() ? root_ : error.path1()).string(),
                            error.code().message()));
  }
  if (files_.size() == 0)
    throw Error(std::format("{}: there are no image files in this folder", root_.string()));
  fingerprint_ = files_.hash();
}

std::vector<ir::Field> ImageFolder::all_fields() {
  return {{"image", {DType::U8, {kDynamic}}}, {"label", {DType::I64}}};
}

Samples ImageFolder::read(std::span<const int64_t> ids, std::span<const ir::Field> wanted) const {
  return read_each(ids, wanted, [&](int64_t id, const ir::Field& field) {
    return field.name == "label" ? Cell::of(labels_[id])
                                 : Cell::of_bytes(read_file(describe(id), kMaxElements));
  });
}

}  // namespace ab
