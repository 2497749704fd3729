#include "ops/batches.h"

#include <format>

#include "frontend/collate.h"
#include "frontend/control.h"
#include "frontend/tensor.h"
#include "ops/image.h"
#include "ops/random.h"

namespace ab {
namespace {

using unchecked::load;

void require_collate(const std::string& op) {
  if (!Tracer::current().session.collates)
    refuse(op + " works on a whole batch\n  help: call it in the pipeline's collate stage");
}

/// The same place in the sample before, and for the first, in the last.
Value partner(const Value& batch, Values position) {
  position[0] = where(position[0] == 0, extent(batch, 0), position[0]) - 1;
  return load(batch, position);
}

/// `share` of each sample, and the rest of its partner.
Value blend(const Value& batch, const Value& share) {
  const DType dtype = batch.dtype();
  const auto element = [&](const Values& i) {
    const Value mixed = cast(partner(batch, i), DType::F32) * (1 - share) +
                        cast(load(batch, i), DType::F32) * share;
    return cast(is_float(dtype) ? mixed : round(mixed), dtype);
  };
  return generate(extents(batch), element, batch.type().layout);
}

/// Checks the arguments, and gives the labels as float32[batch, classes].
Value probabilities(const std::string& op, const Value& images, const Value& labels,
                    const Mixing& options) {
  require_collate(op);
  require(options.alpha > 0, std::format("'alpha' of {} must be positive", op));
  if (images.rank() < 2)
    refuse(std::format("{} takes a batch of tensors, not {}", op, describe(images.type())));
  if (labels.rank() != 2 && (labels.rank() != 1 || !is_integer(labels.dtype()))) {
    refuse(
        std::format("{} takes a class number or a vector of probabilities for each sample, not {}",
                    op, describe(labels.type())));
  }
  require(extent(images, 0) == extent(labels, 0), op + " needs as many labels as images");
  if (labels.rank() == 1) {
    if (!options.num_classes) refuse(op + " needs 'num_classes' for labels that are class numbers");
    return one_hot(labels, *options.num_classes);
  }
  if (options.num_classes)
    require(extent(labels, 1) == *options.num_classes,
            std::format("the labels of {} are not 'num_classes' long", op));
  return cast(labels, DType::F32);
}

}  // namespace

Value one_hot(const Value& labels, const Value& num_classes, DType dtype) {
  if (!is_integer(labels.dtype())) refuse("one_hot takes integers, not " + describe(labels.type()));
  const Value outside = (labels < 0) | (labels >= num_classes);
  require(labels.rank() == 0 ? !outside : sum(outside) == 0,
          "a label is negative, or not below 'num_classes'");
  Values sizes = extents(labels);
  sizes.push_back(num_classes);
  return generate(sizes, [&](const Values& i) {
    const Value label = labels.rank() == 0 ? labels : load(labels, {i.begin(), i.end() - 1});
    return cast(cast(label, DType::I32) == i.back(), dtype);
  });
}

Mixed mixup(const Value& images, const Value& labels, const Mixing& options) {
  const Call call("mixup", options.key);
  const Value targets = probabilities("mixup", images, labels, options);
  const Value share = beta(options.alpha, options.alpha);
  return {blend(images, share), blend(targets, share)};
}

Mixed cutmix(const Value& images, const Value& labels, const Mixing& options) {
  const Call call("cutmix", options.key);
  const Value targets = probabilities("cutmix", images, labels, options);
  if (images.rank() != 4) refuse("cutmix takes a batch of images, not " + describe(images.type()));
  const Layout layout = images.type().layout;
  Type sample = images.type();
  sample.shape.erase(sample.shape.begin());
  const int rows = layout == Layout::CHW || seems_channels_first(sample) ? 2 : 1;
  const Value reach = 0.5 * sqrt(1 - beta(options.alpha, options.alpha));
  Values begins, ends;
  Value pasted = 1.0;
  for (const int axis : {rows, rows + 1}) {
    const Value size = extent(images, axis), half = cast(reach * size, DType::I32);
    const Value middle = cast(randint(0, size), DType::I32);
    begins.push_back(maximum(middle - half, 0));
    ends.push_back(minimum(middle + half, size));
    pasted = pasted * ((ends.back() - begins.back()) / size);
  }
  const auto element = [&](const Values& i) {
    const Value &y = i[rows], &x = i[rows + 1];
    const Value inside = (y >= begins[0]) & (y < ends[0]) & (x >= begins[1]) & (x < ends[1]);
    return where(inside, partner(images, i), load(images, i));
  };
  return {generate(extents(images), element, layout), blend(targets, 1 - pasted)};
}

Padded pad_batch(const Object& output, const Value& fill) {
  require_collate("pad_batch");
  const std::optional<RaggedBatch> ragged = RaggedBatch::of(output);
  if (!ragged) {
    const Value values = output.value("'x' of pad_batch");
    if (values.rank() < 2)
      refuse("pad_batch takes a batch of tensors, not " + describe(values.type()));
    return {values,
            generate({extent(values, 0)}, [&](const Values&) { return extent(values, 1); })};
  }
  const Value &zeroed = ragged->padded, &sizes = ragged->extents;
  std::vector<int> axes;
  for (int axis = 1; axis < zeroed.rank(); ++axis) {
    if (zeroed.type().shape[axis] == kDynamic) axes.push_back(axis);
  }
  const auto element = [&](const Values& i) {
    Value inside = true;
    for (size_t k = 0; k < axes.size(); ++k)
      inside = inside & (i[axes[k]] < load(sizes, {i[0], k}));
    return where(inside, load(zeroed, i), convert(fill, zeroed.dtype()));
  };
  return {fill.known() == 0 ? zeroed : generate(extents(zeroed), element, zeroed.type().layout),
          axes.size() > 1 ? sizes : generate({extent(sizes, 0)}, [&](const Values& i) {
            return load(sizes, {i[0], 0});
          })};
}

void register_batches(Registry& registry) {
  registry.add(
      {"one_hot",
       {{"labels"}, {"num_classes"}, {"dtype", "float32"}},
       "Adds a last axis that is 1 at each label and 0 elsewhere. Works in either stage.",
       [](const Arguments& a) { return one_hot(a[0].value(), a[1].scalar(), a[2].dtype()); }});
  const auto add_mixer = [&](const char* name, const std::string& summary, decltype(mixup)* mix) {
    registry.add(
        {name,
         {{"images"}, {"labels"}, {"alpha", 1.0}, {"num_classes", Object()}, {"key", Object()}},
         summary + " Gives the images and their float32 probabilities. For the collate stage.",
         [=](const Arguments& a) {
           Mixing options{a[2].scalar(), {}, a[4].text()};
           if (!a[3].object.is_none()) options.num_classes = a[3].scalar();
           const Mixed mixed = mix(a[0].value(), a[1].value(), options);
           return List{mixed.images, mixed.labels};
         }});
  };
  add_mixer("mixup", "Blends each sample with the one before it.", mixup);
  add_mixer("cutmix", "Pastes a box into each image from the one before it.", cutmix);
  registry.add({"pad_batch",
                {{"x"}, {"fill", 0}},
                "Pads a ragged output to the longest in the batch. Gives that and the lengths. For "
                "the collate stage.",
                [](const Arguments& a) {
                  const Padded padded = pad_batch(a[0].object, a[1].scalar());
                  return List{padded.values, padded.lengths};
                }});
}

}  // namespace ab
