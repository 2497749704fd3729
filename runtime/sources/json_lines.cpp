#include <simdjson.h>

#include <algorithm>
#include <format>
#include <ranges>

#include "ir/formatting.h"
#include "runtime/sources/manifest.h"

namespace ab {

JsonLines::JsonLines(std::filesystem::path file, std::filesystem::path root,
                     const std::vector<ColumnSpec>& columns)
    : Manifest(std::move(file), std::move(root), columns) {
  simdjson::dom::parser parser;
  std::vector<bool> seen(columns.size());
  read_lines([&](std::string_view line) {
    if (line.find_first_not_of(" \t\r\n") == line.npos) return;
    simdjson::dom::object row;
    if (const auto error = parser.parse(line.data(), line.size()).get(row))
      throw Error(std::format("each line must be one JSON object, with no NaN or comment: {}",
                              simdjson::error_message(error)));
    for (size_t i = 0; i < columns.size(); ++i) {
      simdjson::dom::element value;
      const bool found = std::ranges::any_of(
          columns[i].from, [&](const std::string& key) { return !row[key].get(value); });
      seen[i] = seen[i] || found;
      if (std::string_view text; !found || value.is_null() || !value.get(text)) {
        add(i, text);
      } else if (int64_t whole = 0; !value.get(whole)) {
        add(i, std::to_string(whole));
      } else if (uint64_t large = 0; !value.get(large)) {
        add(i, std::to_string(large));
      } else if (double real = 0; !value.get(real)) {
        add(i, format_float(real));
      } else {
        add(i, simdjson::minify(value));
      }
    }
    end_row();
  });
  if (size() == 0) fail("has no samples");
  for (const auto& [column, is_seen] : std::views::zip(columns, seen)) {
    if (!is_seen) fail(std::format("no line has the key '{}'", column.from[0]));
  }
}

}  // namespace ab
