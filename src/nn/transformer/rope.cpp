#include "nn/transformer/rope.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>

#include "core/autocast.h"
#include "kernels/cpu/pointwise/rope.h"
#include "nn/transformer/padding.h"

namespace trainctl {
namespace {

Tensor rope_positions(const Tensor& input, const Context& context) {
  if (input.dim() == 2) return unpadded_rows(context).remainder(context.side_input("is_token").size(1)).to(at::kFloat);
  if (const Tensor own = left_padded_positions(context); own.defined()) return to_device_of(own.to(at::kFloat), input);
  const std::int64_t first = context.first_position();
  return at::arange(first, first + input.size(1), input.options().dtype(at::kFloat));
}

kernels::RopeTables rope_tables(const Tensor& input, const std::vector<float>& frequencies, double factor,
                                const Context& context) {
  // The numbers go into the name as bytes, since writing them out would take longer than rotating one token.
  std::string name = "rope " + std::to_string(input.dim()) + ' ' + std::to_string(input.size(-2)) + ' ';
  name.append(reinterpret_cast<const char*>(&factor), sizeof(factor));
  name.append(reinterpret_cast<const char*>(frequencies.data()), frequencies.size() * sizeof(float));
  const Tensors tables = context.once(name, [&]() -> Tensors {
    const NoAutocast exact;
    const Tensor angles =
        rope_positions(input, context).unsqueeze(-1).mul(to_device_of(at::tensor(frequencies, at::kFloat), input));
    const Tensor cosines = factor == 1 ? angles.cos() : angles.cos().mul(factor);
    const Tensor sines = factor == 1 ? angles.sin() : angles.sin().mul(factor);
    return {at::cat({cosines, cosines}, -1).unsqueeze(-2), at::cat({sines.neg(), sines}, -1).unsqueeze(-2)};
  });
  return {.cosines = tables[0], .sines = tables[1]};
}

}  // namespace

Tensor apply_rope(const Tensor& input, std::int64_t head_width, const std::vector<float>& frequencies,
                  double attention_factor, const Context& context) {
  return kernels::rope(input, head_width, rope_tables(input, frequencies, attention_factor, context));
}

}  // namespace trainctl
