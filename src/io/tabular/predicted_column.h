#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace trainctl {

/// A column of what `predict` writes, with an entry for each sample.
struct PredictedColumn {
  using Numbers = std::vector<double>;
  using Integers = std::vector<std::int64_t>;
  /// Unlike a text, a label such as 3 is written as a number.
  using Labels = std::vector<std::optional<std::string>>;
  using Texts = std::vector<std::string>;
  using Lists = std::vector<std::vector<std::string>>;
  struct Vectors {
    std::size_t width = 1;
    std::vector<float> values;
    std::optional<std::vector<std::int64_t>> shape;  ///< Of one in an array, if that is not [width].
  };
  /// Any number of things that were found in each sample. `fields` have an entry for each thing.
  struct Items {
    std::vector<std::size_t> counts;
    std::vector<PredictedColumn> fields;
  };

  std::string name;
  std::variant<Numbers, Integers, Labels, Texts, Lists, Vectors, Items> entries;
  int digits = 9;               ///< Nine hold a float32.
  std::string delimiter = "|";  ///< Between a list's items, in CSV.

  std::size_t size() const;
};

using PredictedColumns = std::vector<PredictedColumn>;

/// For a format without nesting: columns that end in Items become a row for each item. The first column may hold ids,
/// and others are left out. Without ids, samples are numbered from `samples_before` + 1 on.
PredictedColumns with_row_for_each_item(const PredictedColumns& columns, std::size_t samples_before);

}  // namespace trainctl
