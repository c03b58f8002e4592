#include "kernels/linear.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/linear.h>

#include "core/autocast.h"
#include "kernels/autograd.h"
#include "kernels/channel_pass.h"
#include "kernels/onednn.h"
#include "kernels/product_record.h"

namespace trainctl::kernels {
namespace {

Tensor as_rows(const Tensor& dense) { return dense.dim() == 2 ? dense : dense.view({-1, dense.size(-1)}); }

/// The matrices have one type, and the result has `type`.
Tensor multiply(MatmulLibrary library, at::ScalarType type, const Tensor& a, const Tensor& b, const Tensor& bias = {},
                bool relu = false) {
  const bool is_bfloat = a.scalar_type() == at::kBFloat16;
  if (is_bfloat && onednn::bfloat_unit() == onednn::BfloatUnit::none) {
    return converted(multiply(library, at::kFloat, converted(a, at::kFloat), converted(b, at::kFloat), bias, relu),
                     type);
  }
  if (is_bfloat || library == MatmulLibrary::onednn) {
    const ProductRecord record(a, b, a.numel() * b.size(1));
    return onednn::matmul(a, b, bias, relu, type);
  }
  const at::NoGradGuard no_grad;
  const NoAutocast as_given;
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
  if (!is_tunable(input, weight, bias)) return plain_linear(input, weight, bias, relu);
  const Span span(Work::kernel, "trainctl::linear");
  const at::ScalarType type = product_type(input);
  const Tensor x = as_rows(converted(input.tensor_data().contiguous(), type));
  const bool is_transposed = !weight.is_contiguous() && weight.t().is_contiguous();
  const Tensor w = converted(is_transposed ? weight.tensor_data() : weight.tensor_data().contiguous(), type);
  const Tensor output = multiply(library, type, x, w.t(), bias, relu);
  const auto shaped = [shape = at::DimVector(input.sizes())](const Tensor& rows) {
    at::DimVector own = shape;
    own.back() = rows.size(1);
    return shape.size() == 2 ? rows : rows.view(own);
  };
  return with_gradient(
      "trainctl::linear_backward", shaped(output), {input, weight, bias},
      [=, relu_output = relu ? output : Tensor(), input_type = input.scalar_type(), to_input = needs_gradient(input),
       to_weight = needs_gradient(weight)](const Tensor& incoming) -> Tensors {
        const auto [grad, bias_grad] =
            bias_relu_backward(as_rows(incoming.contiguous()), relu_output, needs_gradient(bias));
        Tensor weight_grad;
        if (to_weight) {
          weight_grad = is_transposed ? multiply(library, at::kFloat, x.t(), grad).t()
                                      : multiply(library, at::kFloat, grad.t(), x);
        }
        return {to_input ? shaped(multiply(library, input_type, grad, w)) : Tensor(), weight_grad, bias_grad};
      });
}

}  // namespace trainctl::kernels
