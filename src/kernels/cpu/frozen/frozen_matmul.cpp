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

#include "core/autocast.h"
#include "kernels/cpu/frozen/quantize_passes.h"
#include "kernels/cpu/matmul/matmul_passes.h"
#include "kernels/cpu/matmul/tensor_matmul.h"
#include "kernels/cpu/matmul_record.h"
#include "kernels/cpu/onednn.h"
#include "kernels/cpu/threads.h"
#include "kernels/frozen_linear.h"

namespace trainctl::kernels::frozen {
namespace {

/// All but the left operand and the result, with the depth in values.
Matmul described(const Operands& operands) {
  StoredMatrix right = stored_matrix(operands.weight, operands.weight_columns);
  right.is_transposed = right.is_transposed != operands.transposes_weight;
  right.rounds_to_bfloat = operands.operand_type == at::kBFloat16;
  return {.rows = operands.left.size(0),
          .depth = operands.left.size(1),
          .columns = right.is_transposed ? right.rows : right.columns,
          .right = right,
          .bias = floats(operands.bias),
          .low_rank = operands.low_rank,
          .relu = operands.relu};
}

/// Makes the product one of int16 pairs. It returns the memory that the product then points to.
Tensor quantize_left(const Tensor& left, Matmul& product) {
  const std::int64_t count = left.size(1);
  product.depth = ceil_div(count, 2);
  const std::int64_t group_depth = product.group_depth();
  const std::int64_t stride = round_up(product.depth, floats_in_a_line);
  const std::int64_t groups = ceil_div(product.depth, group_depth);
  Tensor memory = empty_floats({product.rows * (stride + groups)});
  float* const words = floats(memory);
  float* const scales = words + (product.rows * stride);
  product.left = {words, stride};
  product.left_scales = scales;

  std::vector<float> row_scales;
  if (!product.right.is_transposed) {
    for (std::int64_t row = 0; row < count; ++row) row_scales.push_back(product.right.int8_scale(row));
  }
  const Elements values = elements(left);
  run_parts(parts_for(left.numel()), product.rows, [&](Part part) {
    for (std::int64_t row = part.begin; row < part.end; ++row) {
      auto* const codes = reinterpret_cast<std::int16_t*>(words + (row * stride));
      for (std::int64_t group = 0; group < groups; ++group) {
        const std::int64_t first = 2 * group * group_depth;
        const std::int64_t size = std::min(2 * group_depth, count - first);
        const float* const factors = row_scales.empty() ? nullptr : row_scales.data() + first;
        scales[(group * product.rows) + row] =
            quantize_int16(values + ((row * count) + first), factors, size, codes + first);
      }
    }
  });
  return memory;
}

Tensor widen_left(const Operands& operands, Matmul& product) {
  Tensor memory = rounded(operands.left, operands.operand_type);
  product.left = view_of(memory);
  return memory;
}

/// The right operand of some columns of the result.
Tensor bfloat_panel(const Matmul& product, Range part) {
  const Range rows = product.right.is_transposed ? part : Range{0, product.right.rows};
  const Range columns = product.right.is_transposed ? Range{0, product.right.columns} : part;
  Tensor panel = empty_of(at::kBFloat16, {rows.size(), columns.size()});
  const Elements values = elements(panel);
  StoredMatrix matrix = product.right;
  matrix.rounds_to_bfloat = false;  // Storing does.
  run_parts(parts_for(panel.numel()), rows.size(), [&](Part own) {
    for (std::int64_t row = own.begin; row < own.end; ++row) {
      matmul_passes::widen_row(matrix, rows.begin + row, columns, values + (row * columns.size()));
    }
  });
  return product.right.is_transposed ? panel.t() : panel;
}

/// For a processor that multiplies bfloat16.
Tensor multiply_in_onednn(const Operands& operands, const Matmul& product) {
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
  const std::int64_t width = round_up(ceil_div(most_panel_values, product.depth), matmul_passes::column_unit);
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

bool suits(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  if (!is_tunable(input) || input.numel() == 0 || matmul_type(input) != Autocast::type_on(at::kCPU)) return false;
  if (!weight.is_cpu() || weight.dim() != 2 || weight.numel() == 0) return false;
  const bool has_fitting_bias =
      !bias.defined() || (is_tunable_float(bias) && bias.is_contiguous() && bias.numel() == weight.size(0));
  if (!has_fitting_bias) return false;
  const at::ScalarType format = weight.scalar_type();
  if (is_quantized(format)) {
    return weight.stride(1) == 1 && weight.size(1) == quantized_row_bytes(format, input.size(-1));
  }
  const bool is_float = format == at::kFloat || format == at::kBFloat16 || format == at::kHalf;
  const bool has_dense_lines = weight.stride(0) == 1 || weight.stride(1) == 1;
  return is_float && has_dense_lines && weight.size(1) == input.size(-1);
}

Tensor matmul(const Operands& operands) {
  Matmul product = described(operands);
  const std::int64_t multiplications = operands.left.numel() * product.columns;
  const MatmulRecord record(operands.left, operands.transposes_weight ? operands.weight.t() : operands.weight,
                            multiplications);
  const bool in_integers = product.right.format == MatrixFormat::int8;
  const bool has_few_rows = product.rows <= few_rows;
  const bool in_bfloat = operands.operand_type == at::kBFloat16 && onednn::bfloat_unit() != onednn::BfloatUnit::none;
  if (in_bfloat && !in_integers && !has_few_rows) return multiply_in_onednn(operands, product);

  const Tensor left_memory = in_integers ? quantize_left(operands.left, product) : widen_left(operands, product);
  const Tensor result = empty_floats({product.rows, product.columns});
  product.result = floats(result);
  multiply({&product, 1});
  return converted(result, operands.result_type);
}

}  // namespace trainctl::kernels::frozen
