#include "runtime/preview/witness.h"

#include <algorithm>
#include <format>
#include <utility>

#include "frontend/role.h"
#include "ir/formatting.h"
#include "ops/image.h"
#include "runtime/preview/tensor.h"

namespace ab::preview {
namespace {

/// An op that tries again and again may draw thousands of times. Its last draws are what count.
constexpr size_t kMostDetails = 12;

std::string spell(const Probe& probe, std::span<const HostTensor> scalars) {
  std::string text;
  for (size_t i = 0; i < probe.phrase.size(); ++i) {
    const Probe::Word& word = probe.phrase[i];
    text += word.text;
    if (i == scalars.size()) break;
    text += word.names.empty() ? in_brief(scalars[i])
                               : word.names.at(static_cast<size_t>(element(scalars[i])));
  }
  return text;
}

/// Without the name of the spec, or else without folders.
std::string short_place(const Loc& loc, const std::string& title) {
  return loc.substr(loc.starts_with(title + ": ") ? title.size() + 2 : loc.rfind('/') + 1);
}

bool has_role(const std::vector<Annotation>& annotations, const std::string& role) {
  return std::ranges::contains(annotations, role, &Annotation::role);
}

}  // namespace

void Witness::see_field(const ir::Field& field, const HostTensor& value) {
  story_.before.values.push_back(field.name + " = " + in_brief(value));
  // The masks of three instances are no image.
  if (seems_channels_first(value.type) && !seems_channels_first(field.type)) return;
  if (!picture_extent(value.type)) return;
  first_.pictures.push_back(to_picture(value, {}));
  if (latest_.pictures.empty() || value.type.rank() == 3)
    latest_.pictures = {first_.pictures.back()};
}

void Witness::see(const Probe& probe, std::span<const HostTensor> arguments) {
  switch (probe.kind) {
    case Probe::Kind::Step:
    case Probe::Kind::Decoded:
      return see_step(probe, arguments);
    case Probe::Kind::Output:
      return story_.after.values.push_back(probe.name + " = " +
                                           take_parts(probe, arguments, outputs_));
    case Probe::Kind::Trip:
      flush_details();  // they are of the trip before
      [[fallthrough]];
    case Probe::Kind::Turn:
      if (Event* event = add_event(probe.loc, spell(probe, arguments))) event->is_turn = true;
      return;
    case Probe::Kind::Detail:
      return see_detail(probe.loc, spell(probe, arguments));
    case Probe::Kind::Normalisation:
      normalisation_.emplace();
      for (size_t i = 0; i < arguments.size(); ++i) {
        (i < arguments.size() / 2 ? normalisation_->mean : normalisation_->std)
            .push_back(element(arguments[i]));
      }
      just_normalised_ = true;
  }
}

std::string Witness::take_parts(const Probe& probe, std::span<const HostTensor> arguments,
                                Scene& scene) {
  std::vector<std::string> summaries;
  auto next = arguments.begin();
  for (const Probe::Part& part : probe.parts) {
    const HostTensor& data = *next++;
    if (!part.role.empty()) {
      Annotation annotation{part.role, part.format, owned(data)};
      if (part.role == Role::kMask) annotation.canvas = mask_extent(data.type);
      if (part.has_canvas) {
        const Extent canvas{static_cast<int>(element(next[0])), static_cast<int>(element(next[1]))};
        if (canvas.height >= 0) annotation.canvas = canvas;
        next += 2;
      }
      if (part.has_labels) annotation.labels = owned(*next++);
      if (!annotation.canvas && !latest_.pictures.empty())
        annotation.canvas = latest_.pictures.back().original;
      summaries.push_back(annotation.summary());
      scene.annotations.push_back(std::move(annotation));
      continue;
    }
    summaries.push_back(in_brief(data));
    // A cast takes a role away, but the numbers tell.
    const auto same = std::ranges::find_if(
        latest_.annotations, [&](const Annotation& a) { return same_elements(a.data, data); });
    if (same != latest_.annotations.end()) {
      scene.annotations.push_back(*same);
    } else if (const std::optional<Extent> size = picture_extent(data.type)) {
      const std::optional<Normalisation> normalisation = normalisation_of(data);
      const bool shown =
          probe.kind != Probe::Kind::Step || (request_.replay && story_.events.size() < kMaxSteps);
      Picture& picture =
          scene.pictures.emplace_back(shown ? to_picture(data, normalisation) : Picture(*size));
      if (probe.kind == Probe::Kind::Output) picture.caption.insert(0, probe.name + ": ");
    }
  }
  return join_formatted(summaries, ", ");
}

void Witness::see_step(const Probe& probe, std::span<const HostTensor> arguments) {
  Scene scene;
  const std::string values = take_parts(probe, arguments, scene);
  Event* event = add_event(probe.loc, probe.name + " = " + values);
  if (probe.kind == Probe::Kind::Decoded) first_.pictures.append_range(scene.pictures);
  if (scene.pictures.empty() && scene.annotations.empty()) return;

  const std::vector<Annotation> known = first_.annotations;
  for (const Annotation& annotation : scene.annotations) {
    if (!has_role(known, annotation.role)) first_.annotations.push_back(annotation);
  }
  // What this step leaves alone is as it was.
  std::erase_if(latest_.annotations,
                [&](const Annotation& old) { return has_role(scene.annotations, old.role); });
  latest_.annotations.insert(latest_.annotations.end(), scene.annotations.begin(),
                             scene.annotations.end());
  if (!scene.pictures.empty()) latest_.pictures = std::move(scene.pictures);
  for (Annotation& annotation : latest_.annotations) {
    if (!annotation.canvas && !latest_.pictures.empty())
      annotation.canvas = latest_.pictures.back().original;
  }
  if (event && request_.replay) event->pictures = compose(latest_);
}

void Witness::see_detail(const Loc& loc, std::string text) {
  if (loc != details_at_) flush_details();
  details_at_ = loc;
  details_.push_back(std::move(text));
  if (details_.size() <= kMostDetails) return;
  details_.pop_front();
  ++details_left_out_;
}

Event* Witness::add_event(const Loc& loc, std::string text) {
  if (loc != details_at_) flush_details();
  if (const size_t count = std::exchange(details_left_out_, 0))
    details_.push_front(std::format("({} earlier)", count));
  const std::vector<std::string> details(details_.begin(), details_.end());
  details_.clear();
  if (story_.events.size() == kMaxSteps) return ++events_left_out_, nullptr;
  return &story_.events.emplace_back(Event{short_place(loc, request_.title),
                                           request_.code.contains(loc) ? request_.code.at(loc) : "",
                                           std::move(text), false, details});
}

void Witness::flush_details() {
  if (!details_.empty()) add_event(details_at_, "");
}

std::optional<Normalisation> Witness::normalisation_of(const HostTensor& image) {
  if (!normalisation_ || !is_float(image.type.dtype) || image.type.rank() != 3) return std::nullopt;
  const uint64_t hash = stable_hash(bytes_of(image.values<char>()));
  if (std::exchange(just_normalised_, false)) {
    normalisations_[hash] = *normalisation_;
    normalised_layout_ = image.type.layout;
  }
  if (normalisations_.contains(hash)) return normalisations_.at(hash);
  // Something has changed it since, or else it is another image that is yet to be normalised.
  const bool follows =
      normalised_layout_ == Layout::CHW ? image.type.layout != Layout::HWC : !in_unit_range(image);
  return follows ? normalisation_ : std::nullopt;
}

std::vector<Picture> Witness::compose(Scene scene) {
  // Masks first, so that they cover nothing.
  std::ranges::stable_sort(scene.annotations, {},
                           [](const Annotation& a) { return a.role != Role::kMask; });
  std::map<std::string, size_t> ordinals;
  const size_t images = scene.pictures.size();
  for (const Annotation& annotation : scene.annotations) {
    // Several views that each have their own are paired in order.
    const bool paired = std::cmp_equal(
        std::ranges::count(scene.annotations, annotation.role, &Annotation::role), images);
    const size_t ordinal = ordinals[annotation.role]++;
    bool drawn = false;
    for (size_t i = 0; i < images; ++i) {
      Picture& picture = scene.pictures[i];
      if ((paired && i != ordinal) ||
          annotation.canvas.value_or(picture.original) != picture.original)
        continue;
      draw(annotation, picture);
      drawn = true;
    }
    const Extent canvas = annotation.canvas.value_or(Extent{});
    if (drawn || canvas.height == 0 || canvas.width == 0) continue;
    Picture& alone = scene.pictures.emplace_back(canvas);
    alone.caption = std::format("{} for an image of {} x {}", annotation.role,
                                alone.original.height, alone.original.width);
    draw(annotation, alone);
  }
  return std::move(scene.pictures);
}

Story Witness::finish() {
  flush_details();
  if (events_left_out_ > 0)
    story_.events.push_back({"", "", std::format("and {} more steps", events_left_out_), true});
  story_.before.pictures = compose(std::move(first_));
  story_.after.pictures = compose(std::move(outputs_));
  return std::move(story_);
}

}  // namespace ab::preview
