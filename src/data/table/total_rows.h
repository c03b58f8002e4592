#pragma once

#include <span>

#include "io/tabular/cell_values.h"
#include "io/tabular/row_source.h"

namespace trainctl {

/// Finds the rows that sum others up. A row anywhere is one if it is labelled so and its numbers are the sums of those
/// above it. At the end of the table, the label or the sums may be enough.
class TotalRows {
 public:
  struct Found {
    std::vector<std::int64_t> rows;  ///< Sorted, and from 0.
    std::string first_place;
  };

  /// For each row in turn, with its cells as numbers.
  void observe(const RowSource& rows, std::span<const NumberReading> numbers);
  Found found() const;

 private:
  struct Sums {
    std::array<double, 2> all{};      ///< With a decimal point, and with a comma.
    std::array<double, 2> section{};  ///< Since the last total.
    double largest = 0;
    double largest_after_first = 0;
    std::int64_t count = 0;
  };
  struct Row {
    std::int64_t index = 0;
    std::string place;
    std::vector<NumberReading> numbers;
    bool is_labelled = false;
  };
  /// How many of a row's cells are each of these.
  struct Evidence {
    int numbers = 0;
    int sums = 0;
    int rough_sums = 0;  ///< Also of a section, and with rounding allowed for.
    int means = 0;
  };

  Evidence weigh(std::span<const NumberReading> numbers) const;
  bool sums_up_the_rest(const Row& first) const;
  void add(std::span<const NumberReading> numbers);

  std::vector<Sums> sums_;
  std::int64_t rows_seen_ = 0;
  std::int64_t rows_in_section_ = 0;
  std::vector<Row> certain_;
  std::vector<Row> trailing_;  ///< Totals, unless an ordinary row follows.
  std::optional<Row> leading_;
  bool has_labels_in_data_ = false;
};

}  // namespace trainctl
