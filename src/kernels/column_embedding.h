#pragma once

#include <cstdint>
#include <vector>

#include "core/batch.h"

namespace trainctl::kernels {

/// Where each column of a table has its rows in one matrix of embeddings, and how a number picks among them.
///
/// A category has a row for each code. A number has one row that is multiplied by its robustly scaled value. Then, for
/// each entry of `bins`, it has a row at each edge of so many bins of its rank, and interpolates between the two
/// nearest.
struct ColumnLayout {
  std::vector<std::int64_t> bins;
  // One for each column.
  Tensor codes;       ///< How many a category has; 0 for a number.
  Tensor first_rows;  ///< With one more at the end.
  Tensor center;
  Tensor scale;
  // A row for each column.
  Tensor knots;  ///< At least two values, which never fall.
  Tensor ranks;  ///< Of those values, from 0 to 1.
  Tensor gains;  ///< Factors for the first row or the category's, and then for each entry of `bins`.
};

/// From [samples, columns] to [samples, columns * width], in float32.
Tensor embed_columns(const Tensor& input, const Tensor& weight, const ColumnLayout& layout);
Tensor plain_embed_columns(const Tensor& input, const Tensor& weight, const ColumnLayout& layout);

}  // namespace trainctl::kernels
