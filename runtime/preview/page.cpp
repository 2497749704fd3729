#include <format>

#include "runtime/preview/preview.h"

namespace ab::preview {
namespace {

/// It leaves the colour of text and background to the page, which in a notebook may be dark.
constexpr const char* kStyle = R"(<style>
.ab-preview { font: 14px/1.4 system-ui, sans-serif; overflow-wrap: anywhere }
.ab-preview section { border-top: 1px solid #8886; padding: 8px 0 }
.ab-preview h2, .ab-preview h3, .ab-preview p { margin: 4px 0; white-space: pre-wrap }
.ab-preview h3 { font-size: 15px }
.ab-preview .ab-row { display: flex; flex-wrap: wrap; gap: 12px; align-items: flex-start }
.ab-preview figure { margin: 0; width: 256px }
.ab-preview img { display: block; image-rendering: pixelated; outline: 1px solid #8886 }
.ab-preview figcaption, .ab-preview .ab-end p, .ab-preview .ab-place { font-size: 12px; opacity: .75 }
.ab-preview .ab-end p { width: 256px; margin: 0 }
.ab-preview table { flex: 1 1 480px; border-collapse: collapse; margin: 0; font-size: 13px }
.ab-preview td { text-align: left; vertical-align: top; padding: 2px 8px; border-bottom: 1px solid #8882 }
.ab-preview .ab-place { white-space: nowrap; width: 1% }
.ab-preview code { display: block; font-size: 12px; opacity: .75; background: none }
.ab-preview .ab-turn { background: #f903 }
.ab-preview .ab-draw { display: inline-block; margin: 1px 0 1px 6px; padding: 0 5px; border-radius: 4px; background: #38f3 }
.ab-preview .ab-end .ab-mishap { font-size: 14px; opacity: 1; color: #d33 }
</style>
)";

std::string escaped(std::string_view text) {
  std::string html;
  for (const char c : text) {
    const bool special = std::string_view("<>&\"'").contains(c);
    html += special ? std::format("&#{};", int{c}) : std::string(1, c);
  }
  return html;
}

/// An element that holds plain text; nothing if there is none.
std::string element_of(std::string_view tag, std::string_view text, std::string_view style = {}) {
  if (text.empty()) return "";
  return std::format("<{0}{1}>{2}</{0}>", tag,
                     style.empty() ? "" : std::format(" class=\"ab-{}\"", style), escaped(text));
}

std::string base64(std::string_view bytes) {
  constexpr const char* kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += 3) {
    uint32_t group = 0;
    for (size_t k = i; k < i + 3; ++k)
      group = group << 8 | (k < bytes.size() ? static_cast<uint8_t>(bytes[k]) : 0);
    for (size_t k = 0; k < 4; ++k)
      text += i + k <= bytes.size() ? kDigits[group >> (18 - 6 * k) & 63] : '=';
  }
  return text;
}

std::string figures(const std::vector<Picture>& pictures) {
  std::string html;
  for (const Picture& picture : pictures) {
    html += std::format(R"(<figure><img alt="{}" src="data:image/png;base64,{}">{}</figure>)",
                        escaped(picture.caption), base64(picture.raster.png()),
                        element_of("figcaption", picture.caption));
  }
  return html.empty() ? "" : "<div class=\"ab-row\">" + html + "</div>";
}

std::string end_of(const char* name, const Snapshot& snapshot, const std::string& mishap = {}) {
  std::string html = element_of("b", name) + figures(snapshot.pictures);
  for (const std::string& value : snapshot.values) html += element_of("p", value);
  return "<div class=\"ab-end\">" + html + element_of("p", mishap, "mishap") + "</div>\n";
}

std::string path_of(const Story& story) {
  std::string html = "<table>\n";
  const Event* last = nullptr;
  for (const Event& event : story.events) {
    const bool moved = !last || last->place != event.place;
    html +=
        std::format(R"(<tr{}><td class="ab-place">{}</td><td>{}{})",
                    event.is_turn ? " class=\"ab-turn\"" : "", moved ? escaped(event.place) : "",
                    moved ? element_of("code", event.code) : "", escaped(event.text));
    for (const std::string& detail : event.details) html += element_of("span", detail, "draw");
    html += figures(event.pictures) + "</td></tr>\n";
    last = &event;
  }
  return html + "</table>";
}

}  // namespace

std::string to_html(const Preview& preview) {
  // The other classes keep a notebook from reading "$" as mathematics.
  std::string html =
      std::format("<div class=\"ab-preview tex2jax_ignore mathjax_ignore\">\n{}{}{}\n", kStyle,
                  element_of("h2", preview.title), element_of("p", preview.subtitle));
  for (const Story& story : preview.stories) {
    html += std::format("<section>{}<div class=\"ab-row\">\n{}{}{}</div></section>\n",
                        element_of("h3", story.heading), end_of("Before", story.before),
                        end_of("After", story.after, story.mishap), path_of(story));
  }
  return html + "</div>\n";
}

std::string to_page(const Preview& preview) {
  return std::format(
      "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
      "<meta name=\"generator\" content=\"anabranch\">\n"
      "<meta name=\"color-scheme\" content=\"light dark\">\n{}\n{}</html>\n",
      element_of("title", preview.title), to_html(preview));
}

}  // namespace ab::preview
