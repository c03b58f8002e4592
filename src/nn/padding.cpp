#include "nn/padding.h"

#include "core/autocast.h"

namespace trainctl {

Tensor unpadded_rows(const Context& context) {
  const Tensor is_token = context.side_input("is_token");
  if (!is_token.defined()) return {};
  const NoAutocast exact;
  // Some padding stays, so that few different sizes occur and their matrix kernels are used again.
  constexpr std::int64_t step = 8;
  const Tensor flags = is_token.flatten();
  const auto tokens = flags.sum().item<std::int64_t>();
  const std::int64_t kept = ((tokens / step) + 1) * step;
  if (kept >= flags.numel()) return {};
  return flags.logical_or(flags.logical_not().cumsum(0).le(kept - tokens)).nonzero().flatten();
}

Tensor with_padding(const Tensor& values, const Tensor& rows, const Context& context) {
  if (!rows.defined()) return values;
  const Tensor is_token = context.side_input("is_token");
  return values.new_zeros({is_token.numel(), values.size(1)})
      .index_copy_(0, beside(rows, values), values)
      .unflatten(0, is_token.sizes());
}

}  // namespace trainctl
