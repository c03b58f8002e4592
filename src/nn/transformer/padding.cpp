#include "nn/transformer/padding.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>

#include <numeric>

#include "core/autocast.h"

namespace trainctl {
namespace {

Tensor rows_for_cpu(const Tensor& flags, std::int64_t tokens) {
  constexpr std::int64_t step = 8;
  const std::int64_t kept = ((tokens / step) + 1) * step;
  if (kept >= flags.numel()) return {};
  return flags.logical_or(flags.logical_not().cumsum(0).le(kept - tokens)).nonzero().flatten();
}

Tensor rows_for_gpu(const Tensor& flags, std::int64_t tokens) {
  if (tokens == flags.numel()) return {};
  constexpr std::int64_t sizes_per_doubling = 16;
  const std::int64_t kept = bucketed_size(std::max<std::int64_t>(tokens, 1), sizes_per_doubling);
  return at::cat({flags.nonzero(), flags.logical_not().nonzero()}).flatten().slice(0, 0, kept);
}

Tensor rows_on_host(const Context& context) {
  const Tensor is_token = context.side_input("is_token");
  if (!is_token.defined()) return {};
  return context.once("unpadded rows on the host", [&]() -> Tensors {
    const NoAutocast exact;
    const Tensor flags = is_token.flatten();
    const auto tokens = flags.sum().item<std::int64_t>();
    return {context.device.is_cpu() ? rows_for_cpu(flags, tokens) : rows_for_gpu(flags, tokens)};
  })[0];
}

}  // namespace

Tensor unpadded_rows(const Context& context) {
  const Tensor rows = rows_on_host(context);
  if (!rows.defined()) return {};
  return context.once("unpadded rows", [&]() -> Tensors { return {moved_to(rows, context.device)}; })[0];
}

Tensor without_padding(const Tensor& on_host, const Context& context) {
  const Tensor rows = rows_on_host(context);
  return rows.defined() ? index_select(on_host.flatten(0, 1), 0, rows) : on_host;
}

Tensor sample_offsets(const Context& context) {
  return context.once("sample offsets", [&]() -> Tensors {
    const Tensor mask = context.side_input("attention_mask");
    if (mask.defined() && !mask.select(1, 0).all().item<bool>()) return {Tensor()};
    const Tensor is_token = context.side_input("is_token");
    const std::int64_t positions = is_token.size(1);
    const Tensor rows = rows_on_host(context).contiguous();
    std::vector<std::int64_t> offsets(static_cast<std::size_t>(is_token.size(0) + 1));
    for (const std::int64_t row : std::span(rows.const_data_ptr<std::int64_t>(), rows.numel())) {
      std::int64_t& length = offsets[static_cast<std::size_t>((row / positions) + 1)];
      if (row % positions != length) return {Tensor()};
      ++length;
    }
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    return {at::tensor(offsets, at::kLong)};
  })[0];
}

Tensor sequence_offsets(const Context& context) {
  return context.once("sequence offsets", [&]() -> Tensors {
    const Tensor is_token = context.side_input("is_token");
    const Tensor lengths = is_token.sum(1);
    std::vector<std::int64_t> offsets = {0};
    for (const std::int64_t length : std::span(lengths.const_data_ptr<std::int64_t>(), lengths.numel())) {
      if (length > 0) offsets.push_back(offsets.back() + length);
    }
    const std::int64_t rows = unpadded_rows(context).numel();
    while (offsets.back() < rows) offsets.push_back(std::min(offsets.back() + is_token.size(1), rows));
    return {moved_to(at::tensor(offsets, at::kLong).to(at::kInt), context.device)};
  })[0];
}

Tensor with_padding(const Tensor& values, const Tensor& rows, const Context& context) {
  if (!rows.defined()) return values;
  const Tensor is_token = context.side_input("is_token");
  return values.new_zeros({is_token.numel(), values.size(1)})
      .index_copy_(0, rows, values)
      .unflatten(0, is_token.sizes());
}

Tensor left_padded_positions(const Context& context) {
  const Tensor mask = context.side_input("attention_mask");
  if (context.cache == nullptr || !mask.defined()) return {};
  const NoAutocast exact;
  return mask.cumsum(1).slice(1, context.first_position()).sub(1).clamp_min(0);
}

}  // namespace trainctl
