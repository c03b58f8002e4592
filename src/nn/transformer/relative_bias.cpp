#include "nn/transformer/relative_bias.h"

#include <ATen/ops/embedding.h>
#include <ATen/ops/tensor.h>

#include <bit>

#include "base/text.h"
#include "core/device.h"

namespace trainctl {
namespace {

std::int64_t relative_bucket(std::int64_t query_minus_key) {
  constexpr std::int64_t half = relative_buckets / 2;
  constexpr std::int64_t exact = half / 2;
  const std::int64_t first = query_minus_key < 0 ? half : 0;
  const std::int64_t distance = std::abs(query_minus_key);
  if (distance < exact) return first + distance;
  const auto squared_ratio = static_cast<std::uint64_t>(distance * distance / (exact * exact));
  const auto doublings = static_cast<std::int64_t>(std::bit_width(squared_ratio)) - 1;
  return first + std::min(exact + doublings, half - 1);
}

}  // namespace

Tensor bias_by_distance(const Tensor& table, std::int64_t positions, const Context& context) {
  const Tensor buckets = context.once(cat("relative buckets ", positions), [&]() -> Tensors {
    std::vector<std::int64_t> all;
    for (std::int64_t offset = 1 - positions; offset < positions; ++offset) all.push_back(relative_bucket(offset));
    return {to_device_of(at::tensor(all, at::kLong), table)};
  })[0];
  return at::embedding(table, buckets).t();
}

}  // namespace trainctl
