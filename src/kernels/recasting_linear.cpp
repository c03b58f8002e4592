#include "kernels/recasting_linear.h"

#include "core/autocast.h"
#include "kernels/autograd.h"
#include "kernels/linear.h"

namespace trainctl::kernels {

Tensor recasting_linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu) {
  const Tensor x = input.tensor_data().to(Autocast::type_on(input.device().type()));
  const Tensor output = plain_linear(x, weight.tensor_data(), bias.defined() ? bias.tensor_data() : bias, false);
  const Tensor tracked = with_gradient(
      "trainctl::linear_backward", output, {input, weight, bias},
      [x = needs_gradient(weight) ? x : Tensor(), matrix = weight.tensor_data(), to_input = needs_gradient(input),
       to_bias = needs_gradient(bias)](const Tensor& grad) -> Tensors {
        const Tensor rows = grad.reshape({-1, grad.size(-1)});
        return {to_input ? grad.matmul(matrix.to(grad.scalar_type())) : Tensor(),
                x.defined() ? rows.t().mm(x.reshape({-1, x.size(-1)})) : Tensor(), to_bias ? rows.sum(0) : Tensor()};
      });
  return relu ? tracked.relu() : tracked;
}

}  // namespace trainctl::kernels
