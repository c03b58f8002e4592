#include "kernels/lora_linear.h"

#include "core/autocast.h"
#include "kernels/autograd.h"
#include "kernels/cpu/channel_pass.h"
#include "kernels/cpu/frozen/frozen_matmul.h"
#include "kernels/cpu/matmul/tensor_matmul.h"
#include "kernels/linear.h"

namespace trainctl::kernels {
namespace {

LowRankTerm low_rank_term(const Tensor& left, const Tensor& right) {
  return {.rank = left.size(1), .left = view_of(left), .right = view_of(right)};
}

struct LoraBackward {
  Tensor weight;
  Tensor down;
  Tensor up;
  double scale;
  Tensor narrow;  ///< The input's product with `down`, scaled.
  Recompute input;
  at::DimVector input_shape;
  bool to_input;
  bool to_bias;

  /// Of the input, the bias, `down` and `up`.
  Tensors operator()(const Tensor& incoming) const {
    const auto [grad, bias_grad] = bias_relu_backward(dense_rows(incoming), {}, to_bias);
    const Tensor narrow_grad = product_of(grad, up).mul_(scale);
    const Tensor up_grad = product_of(narrow.t(), grad).t().contiguous();
    Tensor input_grad;
    if (to_input) {
      input_grad = frozen::matmul({.left = grad,
                                   .weight = weight,
                                   .weight_columns = input_shape.back(),
                                   .low_rank = low_rank_term(narrow_grad, down)})
                       .view(input_shape);
    }
    return {input_grad, bias_grad, product_of(narrow_grad.t(), dense_rows(input())), up_grad};
  }
};

}  // namespace

bool suits_lora_linear(const LoraOperands& operands) {
  const auto& [input, weight, bias, down, up, scale] = operands;
  const auto is_dense_float = [](const Tensor& matrix) { return is_tunable_float(matrix) && matrix.is_contiguous(); };
  return Autocast::type_on(at::kCPU) == at::kFloat && !weight.requires_grad() && frozen::suits(input, weight, bias) &&
         is_dense_float(down) && is_dense_float(up) && down.size(1) == input.size(-1);
}

Tensor lora_linear(const LoraOperands& operands) {
  const Span span(Work::kernel, "trainctl::lora_linear");
  const Tensor x = operands.input.tensor_data().contiguous();
  const Tensor rows = dense_rows(x);
  LoraBackward backward{.weight = operands.weight.tensor_data(),
                        .down = operands.down.tensor_data(),
                        .up = operands.up.tensor_data(),
                        .scale = operands.scale,
                        .input = kept_input(operands.input, x, operands.down.size(0)),
                        .input_shape = at::DimVector(x.sizes()),
                        .to_input = needs_gradient(operands.input),
                        .to_bias = needs_gradient(operands.bias)};
  backward.narrow = product_of(rows, backward.down.t()).mul_(operands.scale);
  const Tensor output = frozen::matmul({.left = rows,
                                        .weight = backward.weight,
                                        .weight_columns = x.size(-1),
                                        .transposes_weight = true,
                                        .bias = operands.bias,
                                        .low_rank = low_rank_term(backward.narrow, backward.up.t())});
  at::DimVector shape(x.sizes());
  shape.back() = output.size(1);
  return with_gradient("trainctl::lora_linear_backward", output.view(shape),
                       {operands.input, operands.bias, operands.down, operands.up}, std::move(backward));
}

}  // namespace trainctl::kernels
