#pragma once

#include <optional>
#include <vector>

#include "core/dataset.h"
#include "kernels/column_embedding.h"

namespace trainctl {

/// What one float of a sample stands for.
struct InputColumn {
  std::int64_t codes = 0;      ///< How many values it has as a category; 0 for a number.
  std::optional<double> days;  ///< For a date, the time that training covers.
};

/// Data that is no table has only numbers.
std::vector<InputColumn> input_columns(const DataInfo& data);

/// Writes the layout's scales, knots and gains, from a fixed sample of the data. No target is read.
void fit_columns(const Dataset& data, const std::vector<InputColumn>& columns, const kernels::ColumnLayout& layout);

}  // namespace trainctl
