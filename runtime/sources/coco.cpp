#include "runtime/sources/coco.h"

#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <format>
#include <map>
#include <optional>
#include <ranges>
#include <set>
#include <utility>

#include "ir/files.h"
#include "ops/decode.h"
#include "runtime/decode/decoder.h"
#include "runtime/sources/coco_joints.h"
#include "runtime/sources/coco_mask.h"

namespace ab {
namespace {

using simdjson::dom::element;

constexpr int32_t kJoints = 17;
/// Bounds the list of classes, which has an entry for each label.
constexpr int64_t kMaxNamedLabel = 1 << 20;

template <class T>
T as(element node, std::string_view what) {
  T value{};
  if (node.get(value))
    throw Error(std::format("'{}' cannot be {:.60}", what, simdjson::minify(node)));
  return value;
}

std::optional<element> find(element object, std::string_view key) {
  element value;
  return object[key].get(value) || value.is_null() ? std::nullopt : std::optional(value);
}

element at(element object, std::string_view key) {
  const std::optional<element> value = find(object, key);
  if (!value) throw Error(std::format("'{}' is missing", key));
  return *value;
}

/// Some tools write 640.0 or true for an integer.
int64_t whole(element node, std::string_view what) {
  if (bool flag = false; !node.get(flag)) return flag;
  double real = 0;
  if (node.is_int64() || node.get(real) || real != std::trunc(real) || std::abs(real) > 0x1p53)
    return as<int64_t>(node, what);
  return static_cast<int64_t>(real);
}

int32_t extent(element node, std::string_view what) {
  const int64_t value = whole(node, what);
  if (value < 1 || value > kMaxElements) throw Error(std::format("'{}' cannot be {}", what, value));
  return static_cast<int32_t>(value);
}

std::vector<double> numbers(element node, std::string_view what) {
  std::vector<double> values;
  for (const element item : as<simdjson::dom::array>(node, what))
    values.push_back(as<double>(item, what));
  return values;
}

/// Calls `read` with each item of a list that may be missing. Errors get the item's path.
void for_each(element root, std::string_view key, const std::function<void(element)>& read) {
  const std::optional<element> list = find(root, key);
  if (!list) return;
  size_t index = 0;
  for (const element item : as<simdjson::dom::array>(*list, key)) {
    try {
      read(item);
    } catch (const Error& error) {
      throw Error(std::format("{}[{}]: {}", key, index, error.what()));
    }
    ++index;
  }
}

}  // namespace

class Coco::Parser {
 public:
  Parser(Coco& coco, element root, Labels labels) : coco_(coco) {
    for_each(root, "images", [&](element node) {
      coco_.images_.push_back({whole(at(node, "id"), "id"), extent(at(node, "height"), "height"),
                               extent(at(node, "width"), "width"), coco_.names_.size()});
      coco_.names_.push_back(as<std::string_view>(at(node, "file_name"), "file_name"));
    });
    if (coco_.images_.empty()) throw Error("it lists no images");
    std::ranges::sort(coco_.images_, {}, &Image::id);
    if (const auto twin = std::ranges::adjacent_find(coco_.images_, {}, &Image::id);
        twin != coco_.images_.end()) {
      throw Error(std::format("two images have the id {}", twin->id));
    }
    read_categories(root, labels);
    read_flip_pairs(root);
    for_each(root, "annotations", [&](element node) { read_instance(node); });
    std::ranges::stable_sort(coco_.instances_, {}, &Instance::image);
  }

 private:
  void read_categories(element root, Labels labels) {
    std::map<int64_t, std::string_view> names;
    for_each(root, "categories", [&](element node) {
      const std::optional<element> name = find(node, "name");
      names[whole(at(node, "id"), "id")] = name ? as<std::string_view>(*name, "name") : "";
    });
    for (const auto& [id, name] : names) {
      const int64_t label = labels == Labels::Index ? std::ssize(labels_) : id;
      labels_[id] = label;
      if (label < 0 || label > kMaxNamedLabel) continue;
      coco_.classes_.resize(label);
      coco_.classes_.emplace_back(name);
    }
  }

  void read_flip_pairs(element root) {
    std::set<std::optional<coco::FlipPairs>> distinct_pairs;
    for_each(root, "categories", [&](element node) {
      simdjson::dom::array list;
      if (node["keypoints"].get(list) || list.size() == 0) return;
      std::vector<std::string_view> names;
      for (const element name : list)
        names.push_back(name.is_string() ? as<std::string_view>(name, "keypoints") : "");
      distinct_pairs.insert(coco::find_flip_pairs(names));
    });
    if (distinct_pairs.size() == 1) coco_.flip_pairs_ = *distinct_pairs.begin();
  }

  void read_instance(element node) {
    const int64_t image_id = whole(at(node, "image_id"), "image_id");
    const int64_t category = whole(at(node, "category_id"), "category_id");
    const auto image = std::ranges::lower_bound(coco_.images_, image_id, {}, &Image::id);
    if (image == coco_.images_.end() || image->id != image_id)
      throw Error(std::format("no image has the id {}", image_id));
    if (!labels_.contains(category))
      throw Error(std::format("no category has the id {}", category));
    Instance instance{image_id, labels_[category]};

    const std::vector<double> box = numbers(at(node, "bbox"), "bbox");
    if (box.size() != 4) throw Error("'bbox' must be x, y, width and height");
    for (size_t i = 0; i < 4; ++i) {
      const double edge = i < 2 ? box[i] : box[i - 2] + box[i];
      instance.box[i] =
          static_cast<float>(std::clamp<double>(edge, 0, i % 2 ? image->height : image->width));
    }
    const std::optional<element> area = find(node, "area"), crowd = find(node, "iscrowd");
    instance.area = static_cast<float>(area ? as<double>(*area, "area") : box[2] * box[3]);
    instance.is_crowd = crowd && whole(*crowd, "iscrowd") != 0;

    instance.segments_begin = coco_.segments_.size();
    if (const std::optional<element> shape = find(node, "segmentation")) {
      instance.is_rle = shape->is_object();
      instance.is_rle ? read_runs(*shape) : read_polygons(*shape);
    }
    instance.segments_end = coco_.segments_.size();
    instance.keypoints_begin = coco_.keypoints_.size();
    if (const std::optional<element> points = find(node, "keypoints")) {
      for (const double value : numbers(*points, "keypoints"))
        coco_.keypoints_.push_back(static_cast<float>(value));
    }
    instance.keypoints_end = coco_.keypoints_.size();
    coco_.instances_.push_back(instance);
  }

  void read_polygons(element list) {
    for (const element polygon : as<simdjson::dom::array>(list, "segmentation")) {
      const std::vector<double> corners = numbers(polygon, "a polygon");
      coco_.segments_.push_back(static_cast<int32_t>(corners.size()));
      for (const double value : corners) coco_.segments_.push_back(coco::to_grid(value));
    }
  }

  void read_runs(element mask) {
    std::vector<int32_t>& segments = coco_.segments_;
    const auto sizes = as<simdjson::dom::array>(at(mask, "size"), "size");
    if (sizes.size() != 2) throw Error("a mask's 'size' must be its height and width");
    for (const element size : sizes) segments.push_back(extent(size, "size"));
    const element counts = at(mask, "counts");
    if (std::string_view text; !counts.get(text)) {
      const std::vector<int32_t> runs = coco::parse_runs(text);
      segments.append_range(runs);
    } else {
      for (const double run : numbers(counts, "counts"))
        segments.push_back(static_cast<int32_t>(std::clamp<double>(run, -1, INT32_MAX)));
    }
  }

  Coco& coco_;
  std::map<int64_t, int64_t> labels_;
};

Coco::Coco(const std::filesystem::path& annotations, std::filesystem::path root, Labels labels)
    : root_(std::move(root)) {
  std::string content = read_file(annotations);
  const size_t size = without_byte_order_mark(content).size(), start = content.size() - size;
  content.append(simdjson::SIMDJSON_PADDING, ' ');
  try {
    simdjson::dom::parser parser;
    element document;
    if (const auto error = parser.parse(&content[start], size, false).get(document))
      throw Error(std::format("not valid UTF-8 JSON: {}", simdjson::error_message(error)));
    const Parser parsed(*this, document, labels);
  } catch (const Error& error) {
    throw Error(std::format("{}: {}", annotations.string(), error.what()));
  }
}

std::vector<ir::Field> Coco::all_fields() {
  return {{"image", {DType::U8, {kDynamic}}},
          {"image_id", {DType::I64}},
          {"height", {DType::I64}},
          {"width", {DType::I64}},
          {"boxes", {DType::F32, {kDynamic, 4}}},
          {"labels", {DType::I64, {kDynamic}}},
          {"iscrowd", {DType::Bool, {kDynamic}}},
          {"area", {DType::F32, {kDynamic}}},
          {"masks", {DType::U8, {kDynamic, kDynamic, kDynamic}}},
          {"keypoints", {DType::F32, {kDynamic, kJoints, 3}}},
          {"flip_pairs", {DType::I64, {kDynamic, 2}}}};
}

std::vector<ir::Field> Coco::fields() const {
  std::vector<ir::Field> available = all_fields();
  std::erase_if(available,
                [&](const ir::Field& field) { return field.name == "flip_pairs" && !flip_pairs_; });
  return available;
}

class Coco::OrientedView : public Source {
 public:
  OrientedView(std::shared_ptr<const Coco> coco, bool is_oriented)
      : coco_(std::move(coco)), is_oriented_(is_oriented) {}

  std::vector<ir::Field> fields() const override { return coco_->fields(); }
  size_t size() const override { return coco_->size(); }
  Samples read(std::span<const int64_t> ids, std::span<const ir::Field> wanted) const override {
    return coco_->read(ids, wanted, is_oriented_);
  }
  std::string describe(int64_t id) const override { return coco_->describe(id); }
  uint64_t fingerprint() const override { return coco_->fingerprint(); }
  std::vector<std::string> classes() const override { return coco_->classes(); }

 private:
  std::shared_ptr<const Coco> coco_;
  bool is_oriented_;
};

std::shared_ptr<const Source> Coco::specialize(const ir::Program& program) const {
  static constexpr std::array<std::string_view, 5> kGeometricFields{"boxes", "masks", "keypoints",
                                                                    "height", "width"};
  const ir::ValueSet used = ir::used_by(program.body);
  bool uses_coordinates = false;
  for (const auto& [field, argument] : std::views::zip(program.inputs, program.body.args))
    uses_coordinates |=
        used.contains(argument) && std::ranges::contains(kGeometricFields, field.name);
  std::set<bool> orientations;
  const auto record_decoding = [&](const ir::Op& op) {
    if (op.code != ir::Opcode::Extern) return;
    for (const Decoding& how : Decoding::list_all()) {
      if (op.text == how.name()) orientations.insert(how.apply_exif_orientation);
    }
  };
  ir::walk(program.body, record_decoding);
  for (const ir::Function* function : ir::functions(program.body))
    ir::walk(function->body, record_decoding);
  if (!uses_coordinates || orientations.size() != 1) return nullptr;
  return std::make_shared<OrientedView>(shared_from_this(), *orientations.begin());
}

Cell Coco::read_image(int64_t id, std::optional<bool> is_oriented) const {
  static const Externs kDecoders = decode::decoders();
  Cell file = Cell::of_bytes(read_file(describe(id), kMaxElements));
  const Image& image = images_[id];
  Extents found{};
  // Some tools annotate the image as it is stored, and others as EXIF turns it.
  for (const bool oriented : {is_oriented.value_or(false), !is_oriented.value_or(false)}) {
    try {
      found = kDecoders.at(Decoding{ImageMode::Rgb, oriented, DType::U8}.name())
                  .measure({file.bytes.data(), file.extents});
    } catch (const Error&) {
      return file;  // The pipeline may have a way to handle a corrupt one.
    }
    if (found[0] != image.height || found[1] != image.width) continue;
    if (is_oriented.value_or(oriented) == oriented) return file;
    throw Error(std::format(
        "its annotations are for the image {} its EXIF rotation, but the pipeline decodes it {} "
        "that\n  help: decode it with apply_exif_orientation={}",
        oriented ? "with" : "without", oriented ? "without" : "with", oriented ? "True" : "False"));
  }
  throw Error(std::format("it is {} x {}, but its annotations are for {} x {}", found[0], found[1],
                          image.height, image.width));
}

Cell Coco::read_masks(const Image& image, std::span<const Instance> instances) const {
  const int64_t area = int64_t{image.height} * image.width;
  if (std::ssize(instances) > kMaxElements / area) throw Error("its masks have over 2^30 pixels");
  Cell cell{std::string(instances.size() * area, '\0'),
            {static_cast<int32_t>(instances.size()), image.height, image.width}};
  coco::Canvas canvas{reinterpret_cast<uint8_t*>(cell.bytes.data()), image.height, image.width};
  for (const Instance& instance : instances) {
    std::span<const int32_t> rest(segments_.data() + instance.segments_begin,
                                  segments_.data() + instance.segments_end);
    if (rest.empty()) throw Error("one of its annotations has no segmentation");
    if (!instance.is_rle) {
      for (; !rest.empty(); rest = rest.subspan(1 + rest[0]))
        coco::draw_polygon(rest.subspan(1, rest[0]), canvas);
    } else if (rest[0] == image.height && rest[1] == image.width) {
      coco::draw_runs(rest.subspan(2), canvas);
    } else {
      throw Error(std::format("a mask is {} x {}, but the image is {} x {}", rest[0], rest[1],
                              image.height, image.width));
    }
    canvas.pixels += area;
  }
  return cell;
}

Cell Coco::read_keypoints(std::span<const Instance> instances) const {
  std::vector<float> values;
  for (const Instance& instance : instances) {
    const size_t count = instance.keypoints_end - instance.keypoints_begin;
    if (count != 0 && count != size_t{3} * kJoints)
      throw Error(std::format("an annotation has {} numbers for keypoints, not 17 times 3", count));
    // An instance without any has them all unlabelled, as COCO itself marks them.
    values.resize(values.size() + size_t{3} * kJoints);
    std::copy_n(keypoints_.begin() + instance.keypoints_begin, count, values.end() - count);
  }
  return {std::string(bytes_of(values)), {static_cast<int32_t>(instances.size()), kJoints, 3}};
}

Samples Coco::read(std::span<const int64_t> ids, std::span<const ir::Field> wanted) const {
  return read(ids, wanted, std::nullopt);
}

Samples Coco::read(std::span<const int64_t> ids, std::span<const ir::Field> wanted,
                   std::optional<bool> is_oriented) const {
  return read_each(ids, wanted, [&](int64_t id, const ir::Field& field) {
    const Image& image = images_[id];
    const std::span<const Instance> instances =
        std::ranges::equal_range(instances_, image.id, {}, &Instance::image);
    const auto rows = [&](auto member) {
      Cell cell{{}, {static_cast<int32_t>(instances.size()), field.type.rank() == 2 ? 4 : 0}};
      for (const Instance& instance : instances)
        cell.bytes += bytes_of(std::span(&(instance.*member), 1));
      return cell;
    };
    if (field.name == "image") return read_image(id, is_oriented);
    if (field.name == "image_id") return Cell::of(image.id);
    if (field.name == "height") return Cell::of(image.height);
    if (field.name == "width") return Cell::of(image.width);
    if (field.name == "boxes") return rows(&Instance::box);
    if (field.name == "labels") return rows(&Instance::label);
    if (field.name == "iscrowd") return rows(&Instance::is_crowd);
    if (field.name == "area") return rows(&Instance::area);
    if (field.name == "flip_pairs") {
      const coco::FlipPairs& pairs = flip_pairs_.value();
      return Cell{std::string(bytes_of(pairs)), {static_cast<int32_t>(pairs.size()), 2}};
    }
    return field.name == "masks" ? read_masks(image, instances) : read_keypoints(instances);
  });
}

}  // namespace ab
