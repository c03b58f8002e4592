#include "kernels/linear.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/linear.h>

#include "kernels/autograd.h"
#include "kernels/channel_pass.h"
#include "kernels/onednn.h"

namespace trainctl::kernels {
namespace {

Tensor multiply(MatmulLibrary library, const Tensor& a, const Tensor& b, const Tensor& bias = {}, bool relu = false) {
  if (library == MatmulLibrary::onednn) return onednn::matmul(a, b, bias, relu);
  const at::NoGradGuard no_grad;
  Tensor product = bias.defined() ? at::addmm(bias, a, b) : a.mm(b);
  return relu ? product.relu_() : product;
}

}  // namespace

MatmulLibrary matmul_library() {
#ifdef __x86_64__
  if (__builtin_cpu_is("intel")) return MatmulLibrary::libtorch;
#endif
  return onednn::is_available() ? MatmulLibrary::onednn : MatmulLibrary::libtorch;
}

Tensor plain_linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu) {
  const Tensor output = at::linear(input, weight, bias);
  return relu ? output.relu() : output;
}

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu, MatmulLibrary library) {
  if (!is_tunable(input) || !is_tunable(weight)) return plain_linear(input, weight, bias, relu);
  if (input.dim() != 2) {
    std::vector<std::int64_t> shape = input.sizes().vec();
    shape.back() = weight.size(0);
    return linear(input.reshape({-1, input.size(-1)}), weight, bias, relu, library).view(shape);
  }
  const Span span(Work::kernel, "trainctl::linear");
  const Tensor x = input.contiguous().tensor_data();
  const bool is_transposed = !weight.is_contiguous() && weight.t().is_contiguous();
  const Tensor w = (is_transposed ? weight : weight.contiguous()).tensor_data();
  const Tensor output = multiply(library, x, w.t(), bias, relu);
  return with_gradient(
      "trainctl::linear_backward", output, {input, weight, bias},
      [=, relu_output = relu ? output : Tensor(), to_input = needs_gradient(input),
       to_weight = needs_gradient(weight)](const Tensor& incoming) -> Tensors {
        const auto [grad, bias_grad] = bias_relu_backward(incoming.contiguous(), relu_output, needs_gradient(bias));
        Tensor weight_grad;
        if (to_weight) {
          weight_grad = is_transposed ? multiply(library, x.t(), grad).t() : multiply(library, grad.t(), x);
        }
        return {to_input ? multiply(library, grad, w) : Tensor(), weight_grad, bias_grad};
      });
}

}  // namespace trainctl::kernels
