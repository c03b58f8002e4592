#include "kernels/cpu/conv/pointwise_conv.h"

#include "kernels/cpu/conv/pointwise_conv_passes.h"
#include "kernels/cpu/matmul/matmul.h"
#include "kernels/cpu/threads.h"

namespace trainctl::kernels::pointwise_conv {
namespace {

/// Views of tensors would cost as much as the matmuls of a squeeze-and-excitation do.
Matrix as_matrix(const Tensor& tensor) { return {floats(tensor), tensor.numel() / tensor.size(1), tensor.size(1)}; }

Matmul product(Matrix left, Matrix right, float* result) {
  return {
      .rows = left.is_transposed ? left.columns : left.rows,
      .depth = left.is_transposed ? left.rows : left.columns,
      .columns = right.is_transposed ? right.rows : right.columns,
      .left = left.is_transposed ? MatrixView{left.start, 1, left.columns} : MatrixView{left.start, left.columns, 1},
      .right = {.start = reinterpret_cast<const std::uint8_t*>(right.start),
                .rows = right.rows,
                .columns = right.columns,
                .row_stride = right.columns * std::int64_t{sizeof(float)},
                .is_transposed = right.is_transposed},
      .result = result};
}

/// The weight's gradient is a sum over pixels. Where they are many and the weights few, each thread sums over its own
/// pixels, so that no two read the same images.
void sum_by_threads(Matrix grads, Matrix pixels, float* weight_grad) {
  // The matmul is fastest with many columns.
  const bool is_transposed = grads.columns > pixels.columns;
  const Matrix left = is_transposed ? pixels : grads;
  const Matrix right = is_transposed ? grads : pixels;
  const Tensor totals =
      sum_over_parts(parts_for(16 * grads.rows), grads.rows, left.columns * right.columns, [&](Part part, float* sums) {
        const Matrix narrow = left.rows_of(part.begin, part.end);
        const Matrix wide = right.rows_of(part.begin, part.end);
        if (suits_correlation(narrow, wide)) return correlate(narrow, wide, sums);
        multiply(std::array{product(narrow.transposed(), wide, sums)});
      });
  const float* const sums = floats(totals);
  const MatrixView view = is_transposed ? MatrixView{sums, 1, right.columns} : MatrixView{sums, right.columns, 1};
  for (std::int64_t output = 0; output < grads.columns; ++output) {
    for (std::int64_t input = 0; input < pixels.columns; ++input) *weight_grad++ = *view.at(output, input);
  }
}

}  // namespace

Tensor forward(const Tensor& input, const Tensor& weight, const Tensor& bias, onednn::ConvGeometry /*geometry*/,
               bool relu) {
  Tensor output = empty_floats({input.size(0), weight.size(0), input.size(2), input.size(3)}, channels_last);
  Matmul matmul = product(as_matrix(input), as_matrix(weight).transposed(), floats(output));
  matmul.bias = floats(bias);
  matmul.relu = relu;
  multiply(std::array{matmul});
  return output;
}

Tensors backward(const Tensor& grad, const Tensor& input, const Tensor& weight, onednn::ConvGeometry /*geometry*/,
                 bool to_input, bool to_weight) {
  const Matrix grads = as_matrix(grad);
  const bool has_many_pixels = grads.rows >= 2048 && weight.numel() <= 1 << 16;
  const Tensor input_grad = to_input ? empty_floats(input.sizes(), channels_last) : Tensor();
  const Tensor weight_grad = to_weight ? empty_floats(weight.sizes()) : Tensor();
  c10::SmallVector<Matmul, 2> matmuls;
  if (to_weight && has_many_pixels) {
    sum_by_threads(grads, as_matrix(input), floats(weight_grad));
  } else if (to_weight) {
    matmuls.push_back(product(grads.transposed(), as_matrix(input), floats(weight_grad)));
  }
  if (to_input) matmuls.push_back(product(grads, as_matrix(weight), floats(input_grad)));
  multiply(matmuls);
  return {input_grad, weight_grad};
}

}  // namespace trainctl::kernels::pointwise_conv
