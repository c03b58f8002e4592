#include "nn/layers/column_embedding.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

#include "base/error.h"
#include "core/tensor_source.h"
#include "kernels/cpu/memory.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {
namespace {

Tensor tensor_of_counts(std::vector<std::int64_t> counts) {
  return at::from_blob(counts.data(), {std::ssize(counts)}, at::kLong).clone();
}

/// A row that training may seldom or never reach starts at zero, so that it adds no noise: the bins of a number, the
/// code 0 of rare and new categories, and every one of many categories.
float first_embedding_stddev(std::int64_t codes, std::int64_t row) {
  if (codes == 0) return row == 0 ? 0.5F : 0;
  return row > 0 && codes <= ColumnEmbedding::few_codes ? 0.3F : 0;
}

}  // namespace

ColumnEmbedding::ColumnEmbedding(std::vector<std::int64_t> codes, std::int64_t width, std::vector<std::int64_t> bins)
    : codes_(std::move(codes)), first_rows_{0} {
  std::int64_t rows_of_number = 1;
  std::int64_t knots = 2;
  for (const std::int64_t count : bins) {
    rows_of_number += count + 1;
    knots = std::max(knots, count + 1);
  }
  for (const std::int64_t count : codes_) {
    first_rows_.push_back(first_rows_.back() + (count > 0 ? count : rows_of_number));
  }
  weight_ = new_parameter({first_rows_.back(), width});
  const std::int64_t columns = std::ssize(codes_);
  const std::int64_t levels = std::ssize(bins);
  layout_ = {.bins = std::move(bins),
             .codes = tensor_of_counts(codes_),
             .first_rows = tensor_of_counts(first_rows_),
             .center = at::zeros({columns}),
             .scale = at::ones({columns}),
             .knots = at::zeros({columns, knots}),
             .ranks = at::zeros({columns, knots}),
             .gains = at::ones({columns, 1 + levels})};
}

std::string ColumnEmbedding::python() const {
  return cat("ColumnEmbedding(", shape_text(codes_), ", ", weight_.size(1), ", ", shape_text(layout_.bins), ')');
}

Tensors ColumnEmbedding::forward(const Tensors& inputs, const Context& /*context*/) {
  const Tensor cells = inputs[0].flatten(1);
  if (cells.size(1) != std::ssize(codes_)) {
    throw Error(ExitCode::bad_recipe, "model: it takes ", counted(std::ssize(codes_), "column"),
                ", but the input has the shape ", shape_text(inputs[0].sizes()), "; use data like training's");
  }
  return {kernels::embed_columns(cells, weight_, layout_)};
}

std::vector<OwnTensor> ColumnEmbedding::tensors() const {
  return {{"weight", weight_},
          {"center", layout_.center},
          {"scale", layout_.scale},
          {"knots", layout_.knots},
          {"ranks", layout_.ranks},
          {"gains", layout_.gains},
          {"codes", layout_.codes, false},
          {"first_rows", layout_.first_rows, false}};
}

void ColumnEmbedding::initialize(RandomKey key) {
  const auto draw = [key, codes = codes_, first_rows = first_rows_, width = weight_.size(1)](std::int64_t first,
                                                                                             std::int64_t count) {
    Tensor values = kernels::empty_floats({count});
    float* out = kernels::floats(values);
    std::size_t column = 0;
    for (std::int64_t element = first; element < first + count; ++element) {
      const std::int64_t row = element / width;
      while (row >= first_rows[column + 1]) ++column;
      const float stddev = first_embedding_stddev(codes[column], row - first_rows[column]);
      *out++ = stddev > 0 ? stddev * key.normal(element) : 0;
    }
    return values;
  };
  assign(weight_, {.read = draw});
}

}  // namespace trainctl
