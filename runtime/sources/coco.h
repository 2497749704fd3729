#pragma once

#include <array>
#include <filesystem>
#include <optional>

#include "runtime/source.h"
#include "runtime/sources/packed_strings.h"

namespace ab {

/// The images of a COCO annotation file in order of their ids, those without instances included.
class Coco : public Source, public std::enable_shared_from_this<Coco> {
 public:
  enum class Labels : uint8_t {
    CategoryId,
    Index,  ///< 0, 1, 2... in order of the categories' ids
  };

  /// `root` holds the images.
  Coco(const std::filesystem::path& annotations, std::filesystem::path root,
       Labels labels = Labels::CategoryId);

  /// "image" (the bytes of the file), "image_id", "height" and "width"; then, with a row for each
  /// instance, "boxes" (xyxy, clamped to the image), "labels", "iscrowd", "area", "masks" and
  /// "keypoints"; then "flip_pairs", the indices of the left and right keypoints.
  static std::vector<ir::Field> all_fields();

  /// Omits "flip_pairs" unless every category that names its keypoints gives the same pairs.
  std::vector<ir::Field> fields() const override;
  size_t size() const override { return images_.size(); }
  Samples read(std::span<const int64_t> ids, std::span<const ir::Field> wanted) const override;
  std::string describe(int64_t id) const override { return root_ / names_[images_.at(id).name]; }
  uint64_t fingerprint() const override {
    return stable_hash(std::to_string(instances_.size()), names_.hash());
  }
  /// By label, with "" for an id that no category has.
  std::vector<std::string> classes() const override { return classes_; }
  /// If `program` uses coordinates, fails each image that it decodes in another EXIF orientation
  /// than the annotated one.
  std::shared_ptr<const Source> specialize(const ir::Program& program) const override;

 private:
  class Parser;
  class OrientedView;
  struct Image {
    int64_t id;
    int32_t height, width;
    size_t name;
  };
  struct Instance {
    int64_t image, label;
    std::array<float, 4> box = {};
    float area = 0;
    bool is_crowd = false, is_rle = false;
    /// In `segments_`: each polygon's length and then its corners, or a height, a width and runs.
    size_t segments_begin = 0, segments_end = 0;
    size_t keypoints_begin = 0, keypoints_end = 0;
  };

  /// `is_oriented` is the pipeline's `apply_exif_orientation`, under which an image must have its
  /// annotated size. Without a value, either orientation will do.
  Samples read(std::span<const int64_t> ids, std::span<const ir::Field> wanted,
               std::optional<bool> is_oriented) const;
  Cell read_image(int64_t id, std::optional<bool> is_oriented) const;
  Cell read_masks(const Image& image, std::span<const Instance> instances) const;
  Cell read_keypoints(std::span<const Instance> instances) const;

  std::filesystem::path root_;
  std::vector<Image> images_;
  PackedStrings names_;
  std::vector<Instance> instances_;  ///< in order of their images
  std::vector<int32_t> segments_;
  std::vector<float> keypoints_;
  std::vector<std::string> classes_;
  std::optional<std::vector<std::array<int64_t, 2>>> flip_pairs_;
};

}  // namespace ab
