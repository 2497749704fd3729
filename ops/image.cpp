#include "ops/image.h"

#include <algorithm>
#include <format>

#include "frontend/compound.h"
#include "frontend/control.h"
#include "frontend/tensor.h"

namespace ab {
namespace {

Value checked(const Value& image, const std::string& op) {
  const Type type = image.type();
  if (type.rank() == 3 && type.layout != Layout::CHW && type.shape[2] > 0 &&
      type.dtype != DType::Bool && !is_half(type.dtype) && !seems_channels_first(type)) {
    return image;
  }
  const char* help =
      type.layout == Layout::CHW ? "\n  help: normalize last, or with layout='hwc'"
      : is_half(type.dtype)      ? "\n  help: convert to a 16-bit float last"
      : seems_channels_first(type)
          ? "\n  help: its channels seem to come first; use transpose(image, (1, 2, 0))"
      : type.rank() == 1 ? "\n  help: decode it first, with decode_image"
      : type.rank() == 2
          ? "\n  help: give a grey image its channel with image[..., None], or mark a Mask"
      : type.rank() == 3 && type.shape[2] == kDynamic
          ? "\n  help: channels must come last; if they do, fix their number with reshape. "
            "Instance masks must be marked as a Mask"
          : "";
  refuse(std::format("{} takes an HWC image with a fixed channel count, not {}{}", op,
                     describe(type), help));
}

}  // namespace

bool seems_channels_first(const Type& type) {
  constexpr int32_t kLeastSide = 8;
  return type.rank() == 3 && type.layout == Layout::Plain &&
         (type.shape[0] == 1 || type.shape[0] == 3) && type.shape[1] >= kLeastSide &&
         type.shape[2] >= kLeastSide;
}

Image::Image(const Value& image, std::string name)
    : op(std::move(name)),
      value(checked(image, op)),
      height(extent(image, 0)),
      width(extent(image, 1)),
      channels(image.type().shape[2]) {}

Value Image::generate(const Value& rows, const Value& columns, const PixelFn& pixel) const {
  const auto element = [&](const Values& i) { return pixel(i[0], i[1], i[2]); };
  return ab::generate({rows, columns, channels}, element, value.type().layout);
}

Value Image::operator()(const Value& y, const Value& x, const Value& c) const {
  return unchecked::load(value, {y, x, c});
}

Values Image::pixel(const Value& y, const Value& x) const {
  Values levels;
  for (int c = 0; c < channels; ++c) levels.push_back((*this)(y, x, c));
  return levels;
}

void Image::require_pixels() const {
  require((height > 0) & (width > 0), op + " of an empty image");
}

Value Image::per_channel(const Values& numbers, std::string_view parameter) const {
  if (numbers.size() != 1 && std::ssize(numbers) != channels) {
    refuse(std::format("'{}' of {} has {} numbers, but the image has {} channels", parameter, op,
                       numbers.size(), channels));
  }
  Values each;
  for (int c = 0; c < channels; ++c) each.push_back(cast(numbers[c % numbers.size()], DType::F32));
  return stack(each);
}

Object map_leaves(const Object& inputs, const std::function<Object(const Object&)>& change) {
  const Compound* entries = inputs.get(Compound::Kind::Record);
  if (!entries && !inputs.get<List>()) return change(inputs);
  List items = inputs.get<Compound>()->items;
  if (!entries) {
    for (Object& item : items) item = map_leaves(item, change);
    return items;
  }
  for (Object& entry : items) {
    const Value present = entry.list()[0].value();
    entry =
        List{present, if_(present, {[&] { return map_leaves(entry.list()[1], change); }, here()},
                          {[] { return Object(Absent()); }, here()}, here())};
  }
  return {Compound::Kind::Record, entries->labels, std::move(items)};
}

List leaves(const Object& inputs) {
  const bool is_record = inputs.get(Compound::Kind::Record) != nullptr;
  if (!is_record && !inputs.get<List>()) return {inputs};
  List found;
  for (const Object& item : inputs.get<Compound>()->items) {
    if (is_record && item.list()[0].value().known_integer() != 1) continue;
    for (const Object& leaf : leaves(is_record ? item.list()[1] : item)) found.push_back(leaf);
  }
  return found;
}

bool is_image(const Object& leaf) { return leaf.get<Value>() && leaf.get<Value>()->rank() == 3; }

Transformed map_images(const Object& inputs, std::string_view op,
                       const std::function<Value(const Value&)>& change) {
  if (const Value* image = inputs.get<Value>()) return Transformed(change(*image));
  if (std::ranges::none_of(leaves(inputs), is_image))
    inputs.mismatch(std::format("'image' of {}", op),
                    "an image, or a list or record that holds one");
  Tracer& tracer = Tracer::current();
  const auto ordinals = tracer.calls.back().ordinals;
  return Transformed(map_leaves(inputs, [&](const Object& leaf) -> Object {
    if (!is_image(leaf)) return leaf;
    tracer.calls.back().ordinals = ordinals;
    return change(leaf.value());
  }));
}

Value white(DType dtype) { return is_float(dtype) ? Value(1.0) : Value(info(dtype).max); }

}  // namespace ab
