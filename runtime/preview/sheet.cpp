#include <algorithm>
#include <format>
#include <ranges>

#include "ir/formatting.h"
#include "runtime/preview/preview.h"

namespace ab::preview {
namespace {

constexpr int kGap = 8, kCell = kPictureSide + kGap, kSheetCells = 6;
constexpr size_t kMostLines = 16;
constexpr Rgb kPaper{232, 232, 232};

/// Pictures side by side, under a heading and over some text.
struct Card {
  std::string heading = {};
  std::vector<const Picture*> pictures = {};
  std::vector<std::string> paragraphs = {};

  void add(const std::vector<Picture>& more) {
    for (const Picture& picture : more) pictures.push_back(&picture);
  }
};

/// Breaks a paragraph at spaces where it can, and indents all lines but the first.
void wrap(std::string text, int width, std::vector<std::string>& lines) {
  constexpr size_t kIndent = 4;
  while (text_width(text) > width && lines.size() <= kMostLines) {
    size_t fits = 1;
    while (text_width(text.substr(0, fits + 1)) <= width) ++fits;
    const size_t space = text.rfind(' ', fits);
    const size_t cut = space != std::string::npos && space > fits / 2 ? space : fits;
    lines.push_back(text.substr(0, cut));
    text.replace(0, cut, kIndent, ' ');
  }
  lines.push_back(text);
}

Raster render(const Card& card, int least_cells) {
  const int count = std::ssize(card.pictures), cells = std::clamp(count, least_cells, kSheetCells);
  const int width = cells * kCell - kGap, rows = (count + cells - 1) / cells;
  std::vector<std::string> heading, lines;
  wrap(card.heading, width, heading);
  for (std::string paragraph : card.paragraphs) {
    std::erase(paragraph, '\n');
    wrap(std::move(paragraph), width, lines);
  }
  if (lines.size() > kMostLines) {
    lines.resize(kMostLines);
    lines.back() = "...";
  }
  int tallest = 0;
  for (const Picture* picture : card.pictures) tallest = std::max(tallest, picture->raster.height);
  Raster raster((heading.size() + lines.size()) * kLineHeight + rows * (tallest + kGap) + kGap,
                width + kGap, kWhite);
  int y = kGap / 2;
  const auto write = [&](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      raster.write(y, kGap / 2, text, kBlack);
      y += kLineHeight;
    }
  };
  write(heading);
  for (int i = 0; i < count; ++i)
    raster.paste(y + i / cells * (tallest + kGap), kGap / 2 + i % cells * kCell,
                 card.pictures[i]->raster);
  y += rows * (tallest + kGap);
  write(lines);
  return raster;
}

std::string ending(const Story& story) {
  return story.mishap.empty() ? join_formatted(story.after.values, "; ") : story.mishap;
}

Card overview(const Story& story) {
  Card card{story.heading, {}, {ending(story)}};
  card.add(story.before.pictures);
  card.add(story.after.pictures);
  for (const Event& event : story.events) {
    if (event.is_decisive()) card.paragraphs.push_back(event.line());
  }
  return card;
}

/// A card for each step that has a picture, with the events that led up to it.
std::vector<Card> step_by_step(const Story& story) {
  std::vector<Card> cards{{"before", {}, story.before.values}};
  cards.back().add(story.before.pictures);
  Card next;
  for (const Event& event : story.events) {
    next.paragraphs.push_back(event.line());
    if (event.pictures.empty()) continue;
    next.heading = std::format("step {}", cards.size());
    next.add(event.pictures);
    cards.push_back(std::exchange(next, {}));
  }
  next.heading = "after";
  next.add(story.after.pictures);
  next.paragraphs.push_back(ending(story));
  cards.push_back(std::move(next));
  return cards;
}

}  // namespace

std::string to_png(const Preview& preview) {
  std::string title = std::format("{} ({})", preview.title, preview.subtitle);
  std::vector<Raster> cards;
  for (const Story& story : preview.stories) {
    if (preview.is_replay) {
      title += ", " + story.heading;
      for (const Card& card : step_by_step(story)) cards.push_back(render(card, 1));
    } else {
      cards.push_back(render(overview(story), 2));
    }
  }
  std::vector<std::pair<int, int>> places;
  int top = kGap + kLineHeight, left = kGap, bottom = top, right = text_width(title) + 2 * kGap;
  for (const Raster& card : cards) {
    if (left + card.width > kSheetCells * (kCell + kGap)) top = bottom, left = kGap;
    places.emplace_back(top, left);
    left += card.width + kGap;
    bottom = std::max(bottom, top + card.height + kGap);
    right = std::max(right, left);
  }
  Raster sheet(bottom, right, kPaper);
  sheet.write(kGap, kGap, title, kBlack);
  for (const auto& [corner, card] : std::views::zip(places, cards))
    sheet.paste(corner.first, corner.second, card);
  return sheet.png();
}

}  // namespace ab::preview
