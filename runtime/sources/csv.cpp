#include <csv.h>

#include <algorithm>
#include <format>
#include <map>
#include <optional>

#include "frontend/suggest.h"
#include "ir/evaluate.h"
#include "ir/formatting.h"
#include "runtime/sources/manifest.h"
#include "runtime/sources/totals_row.h"

namespace ab {
namespace {

/// Spreadsheets may have a title and notes above the header.
constexpr int kMaxLinesBeforeHeader = 20;

/// Splits rows into cells. A row with a line break in quotes takes several lines.
class RowParser {
 public:
  explicit RowParser(char delimiter, bool keeps_spaces = false)
      : delimiter_(delimiter), keeps_spaces_(keeps_spaces) {
    csv_init(&parser_, CSV_STRICT | CSV_STRICT_FINI);
    csv_set_delim(&parser_, delimiter);
  }
  ~RowParser() { csv_free(&parser_); }
  RowParser(const RowParser&) = delete;
  RowParser& operator=(const RowParser&) = delete;

  /// False if the quotes are wrong. An empty line ends the input.
  bool feed(std::string_view line) {
    if (complete_) {
      count_ = 0;
      untrimmed_cells_.clear();
    }
    complete_ = false;
    if (line.empty()) return csv_fini(&parser_, take_cell, end_row, this) == 0;
    if (!keeps_spaces_) return parse(line);
    // libcsv trims a cell without quotes. Parsing up to one delimiter at a time shows its extent.
    while (!line.empty()) {
      const std::string_view piece =
          line.substr(0, std::min(line.find(delimiter_), line.size() - 1) + 1);
      line.remove_prefix(piece.size());
      const size_t index = count_;
      if (!parse(piece)) return false;
      const char terminators[] = {delimiter_, '\r', '\n', '\0'};
      if (piece.contains('"')) continue;
      // The last piece of a file without a final line break becomes a cell only at the end of
      // input.
      if (count_ > index || !std::string_view(terminators).contains(piece.back()))
        untrimmed_cells_[index] = piece.substr(0, piece.find_first_of(terminators));
    }
    return true;
  }

  /// Returns a cell of the row with the spaces around it. The parser must keep spaces.
  std::string_view get_untrimmed_cell(size_t index) const {
    const auto cell = untrimmed_cells_.find(index);
    return cell == untrimmed_cells_.end() ? cells_[index] : cell->second;
  }

  /// Empty unless the last line completed a row.
  std::span<const std::string> row() const { return {cells_.data(), complete_ ? count_ : 0}; }

 private:
  bool parse(std::string_view text) {
    return csv_parse(&parser_, text.data(), text.size(), take_cell, end_row, this) == text.size();
  }
  static void take_cell(void* text, size_t size, void* self) {
    RowParser& parser = *static_cast<RowParser*>(self);
    if (parser.count_ == parser.cells_.size()) parser.cells_.emplace_back();
    parser.cells_[parser.count_++] = std::string_view(static_cast<const char*>(text), size);
  }
  static void end_row(int /*ending*/, void* self) {
    static_cast<RowParser*>(self)->complete_ = true;
  }

  char delimiter_;
  bool keeps_spaces_;
  csv_parser parser_{};
  std::vector<std::string> cells_;
  std::map<size_t, std::string> untrimmed_cells_;  ///< those without quotes, by index
  size_t count_ = 0;
  bool complete_ = false;
};

/// A line, taken as the header.
struct Header {
  char delimiter = ',';
  std::vector<std::string> names = {};
  std::vector<size_t> places = {};  ///< of the declared columns that it has
  std::string missing = {};         ///< one that it lacks
};

Header as_header(std::string_view line, char delimiter, const std::vector<ColumnSpec>& columns) {
  RowParser parser(delimiter);
  parser.feed(line);
  Header header{delimiter, {parser.row().begin(), parser.row().end()}};
  for (const ColumnSpec& column : columns) {
    auto name = std::ranges::find_first_of(header.names, column.from);
    if (name == header.names.end())
      name = std::ranges::find_first_of(header.names, column.from, equal_in_any_case);
    if (name == header.names.end()) {
      header.missing = column.from[0];
    } else if (std::ranges::count(header.names, *name) > 1) {
      throw Error(std::format("two columns are named '{}'", *name));
    } else {
      header.places.push_back(name - header.names.begin());
    }
  }
  return header;
}

bool all_empty(std::span<const std::string> cells) {
  return std::ranges::all_of(cells, &std::string::empty);
}

NumericColumn sum_column(DType dtype, const void* data, size_t row_count) {
  NumericColumn column{};
  for (size_t row = 0; row < row_count; ++row) {
    column.sum_above += column.last_value;
    column.nonzero_count += column.last_value != 0;
    const ir::Scalar value = ir::read_scalar(dtype, data, static_cast<int64_t>(row));
    column.last_value = ir::to_double(dtype, value);
  }
  return column;
}

}  // namespace

Csv::Csv(std::filesystem::path file, std::filesystem::path root,
         const std::vector<ColumnSpec>& columns, char decimal)
    : Manifest(std::move(file), std::move(root), columns, decimal) {
  Header header;
  std::optional<RowParser> parser;
  TotalsRowDetector totals_detector;
  const bool has_text = std::ranges::contains(columns, ColumnSpec::Kind::Text, &ColumnSpec::kind);
  int lines = 0;
  read_lines([&](std::string_view line) {
    if (!parser) {
      if (++lines > kMaxLinesBeforeHeader) return;
      for (const char delimiter : {',', ';', '\t', '|'}) {
        Header tried = as_header(line, delimiter, columns);
        const auto merit = [](const Header& h) {
          return std::pair(h.places.size(), h.names.size());
        };
        if (merit(tried) > merit(header)) header = std::move(tried);
      }
      if (header.places.size() == columns.size()) parser.emplace(header.delimiter, has_text);
      return;
    }
    if (!parser->feed(line))
      throw Error(
          "a quote is out of place, or is never closed\n  help: quote the cell, and write \"\" for "
          "a quote in it");
    const std::span<const std::string> row = parser->row();
    if (all_empty(row)) return;
    if (row.size() < header.names.size() || !all_empty(row.subspan(header.names.size()))) {
      throw Error(std::format("this row has {} cells, but the header has {}", row.size(),
                              header.names.size()));
    }
    for (size_t i = 0; i < columns.size(); ++i) {
      const size_t index = header.places[i];
      const bool is_text = columns[i].kind == ColumnSpec::Kind::Text;
      add(i, is_text ? parser->get_untrimmed_cell(index) : std::string_view(row[index]));
    }
    totals_detector.add_row(row.first(header.names.size()));
    end_row();
  });
  if (!parser && !header.missing.empty()) {
    fail(std::format("there is no column '{}'; the header has {:.300}{}", header.missing,
                     join_formatted(header.names, ", "), suggest(header.missing, header.names)));
  }
  if (size() == 0) fail("has no samples");
  const auto sum_columns = [&] {
    std::vector<NumericColumn> sums;
    for (const Stored& column : Table::columns()) {
      const ColumnSpec& spec = column.spec;
      if (spec.kind == ColumnSpec::Kind::Number && spec.type.is_scalar() && column.present.back())
        sums.push_back(sum_column(spec.type.dtype, column.dense.data(), size()));
    }
    return sums;
  };
  if (size() > 1 && totals_detector.is_last_row_totals(header.places, sum_columns)) {
    throw Error(
        std::format("{}: the last row looks like the totals of the rows above, not like a sample\n"
                    "  help: delete the row, or move it up if it is a sample",
                    describe(std::ssize(*this) - 1)));
  }
}

}  // namespace ab
