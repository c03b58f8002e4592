#include "nn/transformer/rope.h"

#include <ATen/ops/addcmul.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>

#include "base/text.h"
#include "core/autocast.h"
#include "kernels/autograd.h"
#include "nn/transformer/padding.h"

namespace trainctl {
namespace {

Tensor rope_positions(const Tensor& heads, const Context& context) {
  if (heads.dim() == 3) return unpadded_rows(context).remainder(context.side_input("is_token").size(1)).to(at::kFloat);
  if (const Tensor own = left_padded_positions(context); own.defined()) return to_device_of(own.to(at::kFloat), heads);
  const std::int64_t first = context.first_position();
  return at::arange(first, first + heads.size(1), heads.options().dtype(at::kFloat));
}

/// The cosines, and the sines with their signs, each as [positions, 1, width], or with the samples before that.
Tensors rope_tables(const Tensor& heads, const std::vector<float>& frequencies, double factor, const Context& context) {
  const std::string name = cat("rope ", heads.dim(), ' ', heads.size(-3), ' ', factor, ' ', join(frequencies, " "));
  return context.once(name, [&]() -> Tensors {
    const NoAutocast exact;
    const Tensor angles =
        rope_positions(heads, context).unsqueeze(-1).mul(to_device_of(at::tensor(frequencies, at::kFloat), heads));
    const Tensor cosines = factor == 1 ? angles.cos() : angles.cos().mul(factor);
    const Tensor sines = factor == 1 ? angles.sin() : angles.sin().mul(factor);
    return {at::cat({cosines, cosines}, -1).unsqueeze(-2), at::cat({sines.neg(), sines}, -1).unsqueeze(-2)};
  });
}

/// It computes in float32, and rounds once to the input's type. `direction` is 1 or -1.
Tensor rotated(const Tensor& heads, const Tensors& tables, double direction) {
  const NoAutocast exact;
  const Tensor x = heads.tensor_data();
  Tensor result = x.new_empty(x.sizes());
  return at::addcmul_out(result, x.mul(tables[0]), x.roll(x.size(-1) / 2, -1), tables[1], direction);
}

}  // namespace

Tensor apply_rope(const Tensor& heads, const std::vector<float>& frequencies, double attention_factor,
                  const Context& context) {
  if (const std::int64_t width = 2 * std::ssize(frequencies); width < heads.size(-1)) {
    const std::vector<Tensor> parts = heads.split_with_sizes({width, heads.size(-1) - width}, -1);
    return at::cat({apply_rope(parts[0], frequencies, attention_factor, context), parts[1]}, -1);
  }
  const Tensors tables = rope_tables(heads, frequencies, attention_factor, context);
  if (heads.is_cpu()) return heads.mul(tables[0]).addcmul(heads.roll(std::ssize(frequencies), -1), tables[1]);
  // A rotation's gradient is the rotation back, which takes fewer launches than autograd's.
  return kernels::with_gradient("trainctl::rope_backward", rotated(heads, tables, 1), {heads},
                                [tables](const Tensor& grad) -> Tensors { return {rotated(grad, tables, -1)}; });
}

}  // namespace trainctl
