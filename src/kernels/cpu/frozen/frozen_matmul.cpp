// A weight of 16 bits or nf4 is widened a panel at a time, and multiplied as floats.
//
// An int8 weight is multiplied in integers. Language models have a few activations that are thousands of times the
// rest, which would leave the rest little of 8 bits. So the left operand is rounded to int16, with a scale for each
// group of up to 512 values of a row. Processors multiply and add two pairs of those in the time of one pair of floats,
// and the sums of a group are exact. They are scaled and added in a fixed order, so a row's result has the same bits in
// any batch and on any number of threads. Where the weight's rows are summed over, their scales go into the left
// operand first.

#include "kernels/cpu/frozen/frozen_matmul.h"

#include <algorithm>
#include <vector>

#include "kernels/cpu/frozen/frozen_passes.h"
#include "kernels/cpu/frozen/quantize_passes.h"
#include "kernels/cpu/matmul_record.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/threads.h"
#include "kernels/frozen_linear.h"

namespace trainctl::kernels::frozen {
namespace {

Format format_of(const Tensor& weight) {
  if (weight.scalar_type() == int8_rows) return Format::int8;
  if (weight.scalar_type() == nf4_rows) return Format::nf4;
  return weight.scalar_type() == at::kHalf ? Format::float16 : Format::bfloat16;
}

/// All but the left operand and the result, with the depth in values.
Product product_of(const Operands& operands) {
  const Tensor& weight = operands.weight;
  const bool lies_in_columns = weight.stride(1) != 1;
  const StoredMatrix right{.start = static_cast<const std::uint8_t*>(weight.const_data_ptr()),
                           .format = format_of(weight),
                           .rows = weight.size(lies_in_columns ? 1 : 0),
                           .columns = lies_in_columns ? weight.size(0) : operands.weight_columns,
                           .row_stride = weight.stride(lies_in_columns ? 1 : 0) * weight.element_size(),
                           .rounds_to_bfloat = operands.operand_type == at::kBFloat16};
  const bool transposes_right = operands.transposes_weight != lies_in_columns;
  return {.rows = operands.left.size(0),
          .depth = operands.left.size(1),
          .columns = transposes_right ? right.rows : right.columns,
          .right = right,
          .transposes_right = transposes_right,
          .bias = floats(operands.bias),
          .relu = operands.relu};
}

/// Groups of about equal depth.
std::int64_t group_depth_for(std::int64_t depth) {
  return round_up(ceil_div(depth, ceil_div(depth, most_group_depth)), floats_in_a_line);
}

/// Makes the product one of int16 pairs. It returns the memory that the product then points to.
Tensor quantize_left(const Tensor& left, Product& product) {
  const std::int64_t count = left.size(1);
  product.depth = ceil_div(count, 2);
  product.group_depth = group_depth_for(product.depth);
  product.left_stride = round_up(product.depth, floats_in_a_line);
  const std::int64_t groups = ceil_div(product.depth, product.group_depth);
  Tensor memory = empty_floats({product.rows * (product.left_stride + groups)});
  float* const words = floats(memory);
  float* const scales = words + (product.rows * product.left_stride);
  product.left = words;
  product.left_scales = scales;

  std::vector<float> row_scales;
  if (!product.transposes_right) {
    for (std::int64_t row = 0; row < count; ++row) row_scales.push_back(product.right.int8_scale(row));
  }
  const Elements values = elements(left);
  run_parts(parts_for(left.numel()), product.rows, [&](Part part) {
    for (std::int64_t row = part.begin; row < part.end; ++row) {
      auto* const codes = reinterpret_cast<std::int16_t*>(words + (row * product.left_stride));
      for (std::int64_t group = 0; group < groups; ++group) {
        const std::int64_t first = 2 * group * product.group_depth;
        const std::int64_t size = std::min(2 * product.group_depth, count - first);
        const float* const factors = row_scales.empty() ? nullptr : row_scales.data() + first;
        scales[(group * product.rows) + row] =
            quantize_int16(values + ((row * count) + first), factors, size, codes + first);
      }
    }
  });
  return memory;
}

Tensor widen_left(const Operands& operands, Product& product) {
  Tensor memory = rounded(operands.left, operands.operand_type);
  product.group_depth = group_depth_for(product.depth);
  product.left = floats(memory);
  product.left_stride = product.depth;
  return memory;
}

float* thread_scratch(std::int64_t words) {
  thread_local AlignedFloats scratch;
  if (std::ssize(scratch) < words) scratch.resize(static_cast<std::size_t>(words));
  return scratch.data();
}

void multiply_by_columns(const Product& product, int threads) {
  // The sums of a piece stay in the first-level cache.
  const std::int64_t most_columns = product.transposes_right ? 256 : 4096 / product.rows;
  const std::int64_t pieces = round_up(ceil_div(product.columns, most_columns), threads);
  const std::int64_t width = round_up(ceil_div(product.columns, pieces), column_unit);
  run_pieces(threads, product.columns, width,
             [&](Part part) { multiply_few_rows(product, {part.begin, part.end}, thread_scratch(few_rows * width)); });
}

/// Blocks get narrower until each thread has several, and only then shorter, since each widens the weight for itself.
void multiply_by_blocks(const Product& product, int threads) {
  constexpr std::int64_t most_columns = 3 * column_unit;
  constexpr std::int64_t most_rows = 1024;
  constexpr std::int64_t fewest_rows = 96;
  constexpr std::int64_t row_unit = 6;
  const std::int64_t wanted = threads == 1 ? 1 : std::int64_t{4} * threads;
  const std::int64_t fewest_down = ceil_div(product.rows, most_rows);
  const std::int64_t width =
      std::min(most_columns, round_up(ceil_div(product.columns * fewest_down, wanted), column_unit));
  const std::int64_t across = ceil_div(product.columns, width);
  const std::int64_t down = std::clamp(ceil_div(wanted, across), fewest_down, ceil_div(product.rows, fewest_rows));
  const std::int64_t height = round_up(ceil_div(product.rows, down), row_unit);
  run_pieces(threads, ceil_div(product.rows, height) * across, 1, [&](Part block) {
    const std::int64_t row = block.begin / across * height;
    const std::int64_t column = block.begin % across * width;
    multiply_block(product, {row, std::min(row + height, product.rows)},
                   {column, std::min(column + width, product.columns)}, thread_scratch(product.group_depth * width));
  });
}

/// The right operand of some columns of the result.
Tensor bfloat_panel(const Product& product, Range part) {
  const Range rows = product.transposes_right ? part : Range{0, product.right.rows};
  const Range columns = product.transposes_right ? Range{0, product.right.columns} : part;
  Tensor panel = empty_of(at::kBFloat16, {rows.size(), columns.size()});
  const Elements values = elements(panel);
  StoredMatrix matrix = product.right;
  matrix.rounds_to_bfloat = false;  // Storing does.
  run_parts(parts_for(panel.numel()), rows.size(), [&](Part own) {
    for (std::int64_t row = own.begin; row < own.end; ++row) {
      widen_row(matrix, rows.begin + row, columns, values + (row * columns.size()));
    }
  });
  return product.transposes_right ? panel.t() : panel;
}

/// For a processor that multiplies bfloat16.
Tensor multiply_in_onednn(const Operands& operands, const Product& product) {
  constexpr std::int64_t most_panel_values = 1 << 21;
  const Tensor left = converted(operands.left, at::kBFloat16);
  // oneDNN's own ReLU would hide NaN.
  const auto times = [&](const Tensor& right, const Tensor& bias) {
    Tensor result = onednn::matmul(left, right, bias, false, operands.result_type);
    return operands.relu ? result.relu_() : result;
  };
  const Tensor& weight = operands.weight;
  if (weight.scalar_type() == at::kBFloat16 && weight.is_non_overlapping_and_dense()) {
    return times(operands.transposes_weight ? weight.t() : weight, operands.bias);
  }
  const std::int64_t width = round_up(ceil_div(most_panel_values, product.depth), column_unit);
  if (product.columns <= width) return times(bfloat_panel(product, {0, product.columns}), operands.bias);
  Tensor result = empty_of(operands.result_type, {product.rows, product.columns});
  for (std::int64_t first = 0; first < product.columns; first += width) {
    const std::int64_t end = std::min(first + width, product.columns);
    const Tensor bias = operands.bias.defined() ? operands.bias.tensor_data().slice(0, first, end) : Tensor();
    result.slice(1, first, end).copy_(times(bfloat_panel(product, {first, end}), bias));
  }
  return result;
}

}  // namespace

Tensor matmul(const Operands& operands) {
  Product product = product_of(operands);
  const std::int64_t multiplications = operands.left.numel() * product.columns;
  const MatmulRecord record(operands.left, operands.transposes_weight ? operands.weight.t() : operands.weight,
                            multiplications);
  const bool in_integers = product.right.format == Format::int8;
  const bool has_few_rows = product.rows <= few_rows;
  const bool in_bfloat = operands.operand_type == at::kBFloat16 && onednn::bfloat_unit() != onednn::BfloatUnit::none;
  if (in_bfloat && !in_integers && !has_few_rows) return multiply_in_onednn(operands, product);

  const Tensor left_memory = in_integers ? quantize_left(operands.left, product) : widen_left(operands, product);
  const Tensor result = empty_floats({product.rows, product.columns});
  product.result = floats(result);
  (has_few_rows ? multiply_by_columns : multiply_by_blocks)(product, parts_for(multiplications / 8));
  return converted(result, operands.result_type);
}

}  // namespace trainctl::kernels::frozen
