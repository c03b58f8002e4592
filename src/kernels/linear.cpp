#include "kernels/linear.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/linear.h>

#include "core/autocast.h"
#include "kernels/autograd.h"
#include "kernels/cpu/channel_pass.h"
#include "kernels/cpu/matmul/tensor_matmul.h"
#include "kernels/cpu/matmul_record.h"
#include "kernels/cpu/onednn.h"

namespace trainctl::kernels {
namespace {

Tensor as_rows(const Tensor& dense) { return dense.dim() == 2 ? dense : dense.view({-1, dense.size(-1)}); }

/// The matrices have one type, and the result has `type`.
struct Operands {
  at::ScalarType type;
  Tensor left;
  Tensor right;
  Tensor bias;
  bool relu = false;
  bool may_hide_nan = false;

  std::int64_t multiplications() const { return left.numel() * right.size(1); }
};

/// MKL is tuned for each of Intel's processors. Its extra passes and waiting cost little beside a large product.
MatmulLibrary library_for([[maybe_unused]] const Operands& operands) {
#ifdef __x86_64__
  constexpr std::int64_t most_cached_floats = 1 << 19;
  const bool is_large = std::max(operands.left.numel(), operands.right.numel()) > most_cached_floats;
  if (is_large && __builtin_cpu_is("intel")) return MatmulLibrary::libtorch;
#endif
  return MatmulLibrary::own;
}

Tensor multiply_in_libtorch(const Operands& operands) {
  const at::NoGradGuard no_grad;
  const NoAutocast as_given;
  const auto& [type, left, right, bias, relu, may_hide_nan] = operands;
  Tensor result = bias.defined() ? at::addmm(bias, left, right) : left.mm(right);
  return relu ? result.relu_() : result;
}

/// A result for each, which is undefined where the matrices are.
template <std::size_t Count>
std::array<Tensor, Count> multiply_all(std::array<Operands, Count> all, std::optional<MatmulLibrary> chosen) {
  std::array<Tensor, Count> results;
  c10::SmallVector<Matmul, Count> own;
  const Operands* shown = nullptr;
  for (std::size_t i = 0; i < Count; ++i) {
    auto& [type, left, right, bias, relu, may_hide_nan] = all[i];
    if (!left.defined()) continue;
    if (left.scalar_type() == at::kBFloat16 && onednn::bfloat_unit() == onednn::BfloatUnit::none) {
      left = converted(left, at::kFloat);
      right = converted(right, at::kFloat);
    }
    if (left.scalar_type() == at::kBFloat16) {
      const MatmulRecord record(left, right, all[i].multiplications());
      results[i] = onednn::matmul(left, right, bias, relu && may_hide_nan, type);
      if (relu && !may_hide_nan) results[i].relu_();
    } else if (chosen.value_or(library_for(all[i])) == MatmulLibrary::libtorch) {
      results[i] = multiply_in_libtorch(all[i]);
    } else {
      results[i] = empty_floats({left.size(0), right.size(1)});
      Matmul& matmul = own.emplace_back(matmul_of(left, right, results[i]));
      matmul.bias = floats(bias);
      matmul.relu = relu;
      shown = &all[i];
    }
  }
  if (shown != nullptr) {
    // The matmuls of one call have as many multiplications each.
    const MatmulRecord record(shown->left, shown->right, std::ssize(own) * shown->multiplications());
    multiply(own);
  }
  for (std::size_t i = 0; i < Count; ++i) results[i] = converted(results[i], all[i].type);
  return results;
}

bool is_transposed_matrix(const Tensor& matrix) { return !matrix.is_contiguous() && matrix.t().is_contiguous(); }

Tensor prepared_weight(const Tensor& weight, at::ScalarType type) {
  return converted(is_transposed_matrix(weight) ? weight : weight.contiguous(), type);
}

/// A large weight is prepared again. Copies of them all would be half as large as the model, and would outlast a
/// sharded weight, whose storage is freed between the passes.
Recompute kept_weight(const Tensor& weight, const Tensor& prepared) {
  constexpr std::int64_t largest_held = 1 << 16;
  const Tensor held = weight.numel() > largest_held ? weight.tensor_data() : prepared;
  return [held, type = prepared.scalar_type()] { return prepared_weight(held, type); };
}

}  // namespace

// Computing an input again takes one pass over it, which is nearly free only beside a wide network's matmuls. A
// low-rank adapter does it from a smaller width on, because activations are most of what such a run holds.
Recompute kept_input(const Tensor& input, const Tensor& prepared, std::int64_t outputs) {
  const std::int64_t inputs = input.size(-1);
  const bool is_low_rank = 8 * outputs <= inputs;
  const std::int64_t widest_held = is_low_rank ? 512 : 1023;
  if (inputs > widest_held) return kept(input, prepared);
  return [prepared] { return prepared; };
}

Tensor plain_linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu) {
  const Tensor output = at::linear(input, weight, bias);
  return relu ? output.relu() : output;
}

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias, bool relu,
              std::optional<MatmulLibrary> library) {
  if (!is_tunable(input, weight, bias)) return plain_linear(input, weight, bias, relu);
  const Span span(Work::kernel, "trainctl::linear");
  const at::ScalarType type = matmul_type(input);
  const Tensor x = converted(input.tensor_data().contiguous(), type);
  const Tensor w = prepared_weight(weight.tensor_data(), type);
  Operands forward{.type = type,
                   .left = as_rows(x),
                   .right = w.t(),
                   .bias = bias,
                   .relu = relu,
                   .may_hide_nan = may_hide_nan(weight)};
  const Tensor output = multiply_all<1>({std::move(forward)}, library)[0];
  const auto shaped = [shape = at::DimVector(input.sizes())](const Tensor& rows) {
    at::DimVector own = shape;
    own.back() = rows.size(1);
    return shape.size() == 2 ? rows : rows.view(own);
  };
  const bool to_input = needs_gradient(input);
  const bool to_weight = needs_gradient(weight);
  return with_gradient("trainctl::linear_backward", shaped(output), {input, weight, bias},
                       [=, get_input = to_weight ? kept_input(input, x, weight.size(0)) : Recompute(),
                        get_weight = to_input ? kept_weight(weight, w) : Recompute(),
                        relu_output = relu ? output : Tensor(), input_type = input.scalar_type(),
                        is_transposed = is_transposed_matrix(weight)](const Tensor& incoming) -> Tensors {
                         const auto [grad, bias_grad] =
                             bias_relu_backward(as_rows(incoming.contiguous()), relu_output, needs_gradient(bias));
                         const Tensor rows = to_weight ? as_rows(get_input().contiguous()) : Tensor();
                         std::array<Operands, 2> operands{};
                         if (to_input) operands[0] = {.type = input_type, .left = grad, .right = get_weight()};
                         if (to_weight) {
                           operands[1] = {.type = at::kFloat,
                                          .left = (is_transposed ? rows : grad).t(),
                                          .right = is_transposed ? grad : rows};
                         }
                         const auto [input_grad, weight_grad] = multiply_all(std::move(operands), library);
                         return {to_input ? shaped(input_grad) : Tensor(),
                                 to_weight && is_transposed ? weight_grad.t() : weight_grad, bias_grad};
                       });
}

}  // namespace trainctl::kernels
