#include "kernels/frozen_linear.h"

#include <ATen/ops/linear.h>

#include "core/autocast.h"
#include "kernels/autograd.h"
#include "kernels/cpu/channel_pass.h"
#include "kernels/cpu/frozen/frozen_matmul.h"
#include "kernels/cpu/matmul/tensor_matmul.h"

namespace trainctl::kernels {
namespace {

Tensor weight_as(at::ScalarType type, const Tensor& weight, std::int64_t columns) {
  const NoAutocast as_given;
  return (is_quantized(weight.scalar_type()) ? dequantize(weight, columns) : weight).to(type);
}

/// What a float32 weight would be by the time that it is multiplied. A policy's lists choose for themselves.
at::ScalarType plain_weight_type(const Tensor& input) {
  const at::ScalarType lower = Autocast::type_on(input.device().type());
  if (lower == at::kFloat || input.scalar_type() == at::kDouble) return input.scalar_type();
  return Autocast::has_lists ? at::kFloat : lower;
}

}  // namespace

Tensor plain_frozen_linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu) {
  const std::int64_t columns = input.size(-1);
  const Tensor product = [&] {
    const at::NoGradGuard no_grad;
    return at::linear(input, weight_as(plain_weight_type(input), weight, columns), bias);
  }();
  const Tensor output = with_gradient(
      "trainctl::frozen_linear_backward", product, {input, bias},
      [stored = weight.tensor_data(), columns, input_type = input.scalar_type(), to_input = needs_gradient(input),
       bias_type = needs_gradient(bias) ? std::optional(bias.scalar_type()) : std::nullopt](const Tensor& grad) {
        const NoAutocast as_given;
        Tensors gradients(2);
        if (to_input) gradients[0] = grad.matmul(weight_as(grad.scalar_type(), stored, columns)).to(input_type);
        if (bias_type) gradients[1] = grad.reshape({-1, grad.size(-1)}).sum(0, false, bias_type);
        return gradients;
      });
  return relu ? output.relu() : output;
}

Tensor frozen_linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu) {
  // Operands that do not fit each other go to the plain twin too, which says what is wrong.
  if (!frozen::suits(input, weight, bias)) return plain_frozen_linear(input, weight, bias, relu);
  const Span span(Work::kernel, "trainctl::frozen_linear");
  const at::ScalarType type = matmul_type(input);
  const Tensor stored = weight.tensor_data();
  const Tensor output = frozen::matmul({.left = dense_rows(input),
                                        .weight = stored,
                                        .weight_columns = input.size(-1),
                                        .transposes_weight = true,
                                        .operand_type = type,
                                        .result_type = type,
                                        .bias = bias,
                                        .relu = relu});
  const at::DimVector input_shape(input.sizes());
  at::DimVector output_shape = input_shape;
  output_shape.back() = output.size(1);
  return with_gradient(
      "trainctl::frozen_linear_backward", output.view(output_shape), {input, bias},
      [stored, type, input_shape, relu_output = relu ? output : Tensor(), input_type = input.scalar_type(),
       to_input = needs_gradient(input), to_bias = needs_gradient(bias)](const Tensor& incoming) -> Tensors {
        const auto [grad, bias_grad] = bias_relu_backward(dense_rows(incoming), relu_output, to_bias);
        if (!to_input) return {Tensor(), bias_grad};
        const Tensor input_grad = frozen::matmul({.left = grad,
                                                  .weight = stored,
                                                  .weight_columns = input_shape.back(),
                                                  .operand_type = type,
                                                  .result_type = input_type});
        return {input_grad.view(input_shape), bias_grad};
      });
}

}  // namespace trainctl::kernels
