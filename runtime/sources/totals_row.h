#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace ab {

/// A declared column of numbers, at the end of a table.
struct NumericColumn {
  double last_value;
  double sum_above;      ///< of the rows before the last
  size_t nonzero_count;  ///< among those rows
};

/// Recognizes the row of totals with which spreadsheets often end a table.
class TotalsRowDetector {
 public:
  void add_row(std::span<const std::string> cells);

  /// Returns whether the last row looks like totals. `declared_cells` are the indices of the cells
  /// that the source reads. `sum_columns` gives the numeric ones that the last row fills.
  bool is_last_row_totals(std::span<const size_t> declared_cells,
                          const std::function<std::vector<NumericColumn>()>& sum_columns) const;

 private:
  std::vector<std::string> last_row_;
  std::vector<bool> has_gap_above_;  ///< by cell index, for the rows before the last
};

}  // namespace ab
