#include "kernels/cpu/conv/pointwise_conv.h"

#include "kernels/cpu/matmul/tensor_matmul.h"
#include "kernels/cpu/threads.h"

namespace trainctl::kernels::pointwise_conv {
namespace {

/// A row for each pixel of images, or for each output of a weight.
Tensor as_matrix(const Tensor& tensor) {
  const std::int64_t columns = tensor.size(1);
  return tensor.as_strided({tensor.numel() / columns, columns}, {columns, 1});
}

/// The weight's gradient is a sum over pixels. Where they are many and the weights few, each thread sums over its own
/// pixels, so that no two read the same images.
Tensor summed_by_threads(const Tensor& grads, const Tensor& pixels) {
  // The matmul is fastest with many columns.
  const bool is_transposed = grads.size(1) > pixels.size(1);
  const Tensor& left = is_transposed ? pixels : grads;
  const Tensor& right = is_transposed ? grads : pixels;
  const Matmul whole = matmul_of(left.t(), right, {});
  const auto work = [&](Part part, float* sums) {
    Matmul own = whole;
    own.depth = part.end - part.begin;
    own.left.start = whole.left.at(0, part.begin);
    own.right.start = whole.right.row(part.begin);
    own.right.rows = own.depth;
    own.result = sums;
    multiply({&own, 1});
  };
  const Tensor sums = sum_over_parts(parts_for(16 * whole.depth), whole.depth, whole.rows * whole.columns, work)
                          .view({whole.rows, whole.columns});
  return is_transposed ? sums.t().contiguous() : sums;
}

}  // namespace

Tensor forward(const Tensor& input, const Tensor& weight, const Tensor& bias, onednn::ConvGeometry /*geometry*/,
               bool relu) {
  Tensor output = empty_floats({input.size(0), weight.size(0), input.size(2), input.size(3)}, channels_last);
  Matmul matmul = matmul_of(as_matrix(input), as_matrix(weight).t(), output);
  matmul.bias = floats(bias);
  matmul.relu = relu;
  multiply({&matmul, 1});
  return output;
}

Tensors backward(const Tensor& grad, const Tensor& input, const Tensor& weight, onednn::ConvGeometry /*geometry*/,
                 bool to_input, bool to_weight) {
  const Tensor grads = as_matrix(grad);
  const bool has_many_pixels = grads.size(0) >= 2048 && weight.numel() <= 1 << 16;
  Tensors found(2);
  c10::SmallVector<Matmul, 2> matmuls;
  if (to_input) {
    found[0] = empty_floats(input.sizes(), channels_last);
    matmuls.push_back(matmul_of(grads, as_matrix(weight), found[0]));
  }
  if (to_weight && has_many_pixels) {
    found[1] = summed_by_threads(grads, as_matrix(input)).view(weight.sizes());
  } else if (to_weight) {
    found[1] = empty_floats(weight.sizes());
    matmuls.push_back(matmul_of(grads.t(), as_matrix(input), found[1]));
  }
  multiply(matmuls);
  return found;
}

}  // namespace trainctl::kernels::pointwise_conv
