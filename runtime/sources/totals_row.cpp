#include "runtime/sources/totals_row.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

#include "runtime/sources/table.h"

namespace ab {
namespace {

bool is_totals_label(std::string_view text) {
  static constexpr std::array kLabels{"total", "totals", "grand total", "subtotal", "sum",
                                      "summe", "gesamt", "ergebnis",    "totale",   "totaal",
                                      "Итого", "合計",   "合计",        "总计"};
  if (text.ends_with(':')) text.remove_suffix(1);
  return std::ranges::any_of(kLabels,
                             [&](const char* label) { return equal_in_any_case(text, label); });
}

/// Allows for a total that is shown with fewer digits than it has.
bool ends_with_sum(const NumericColumn& column) {
  constexpr double kRelativeTolerance = 1e-3;
  return std::abs(column.last_value - column.sum_above) <=
         kRelativeTolerance * std::abs(column.sum_above);
}

}  // namespace

void TotalsRowDetector::add_row(std::span<const std::string> cells) {
  has_gap_above_.resize(cells.size());
  for (size_t i = 0; i < last_row_.size(); ++i) {
    if (last_row_[i].empty()) has_gap_above_[i] = true;
  }
  last_row_.assign(cells.begin(), cells.end());
}

bool TotalsRowDetector::is_last_row_totals(
    std::span<const size_t> declared_cells,
    const std::function<std::vector<NumericColumn>()>& sum_columns) const {
  const auto is_first_gap = [&](size_t i) { return last_row_[i].empty() && !has_gap_above_[i]; };
  const auto first_cell = std::ranges::find_if_not(last_row_, &std::string::empty);
  const bool has_label = first_cell != last_row_.end() && is_totals_label(*first_cell);
  if (has_label && std::ranges::any_of(declared_cells, is_first_gap)) return true;
  if (!has_label && std::ranges::none_of(std::views::iota(0uz, last_row_.size()), is_first_gap))
    return false;
  const std::vector<NumericColumn> columns = sum_columns();
  // A label and one sum are enough. Without a label, short columns such as 1, 2, 3 must not match.
  constexpr size_t kMinTermsWithoutLabel = 3;
  const auto is_evidence = [&](const NumericColumn& column) {
    return ends_with_sum(column) && column.sum_above != 0 &&
           (has_label || column.nonzero_count >= kMinTermsWithoutLabel);
  };
  return std::ranges::any_of(columns, is_evidence) &&
         (has_label || std::ranges::all_of(columns, ends_with_sum));
}

}  // namespace ab
