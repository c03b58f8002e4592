#include <ATen/ops/bucketize.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

#include "core/autocast.h"
#include "core/device.h"
#include "kernels/cpu/memory.h"
#include "kernels/frozen_linear.h"
#include "kernels/quantized_layout.h"

namespace trainctl::kernels {
namespace {

Tensor padded_to(const Tensor& matrix, std::int64_t columns) {
  return at::constant_pad_nd(matrix, {0, columns - matrix.size(1)});
}

/// A copy, because the rows may begin at any byte of their storage.
Tensor scales_after(const Tensor& rows, std::int64_t code_bytes) {
  return rows.slice(1, code_bytes).clone(at::MemoryFormat::Contiguous).view(at::kFloat);
}

/// The two levels that each byte stands for.
Tensor nf4_pairs(at::Device device) {
  static constexpr auto pairs = [] {
    std::array<float, 512> all{};
    for (std::size_t byte = 0; byte < 256; ++byte) {
      all[2 * byte] = nf4_levels[byte % 16];
      all[(2 * byte) + 1] = nf4_levels[byte / 16];
    }
    return all;
  }();
  return moved_to(copy_of(pairs.data(), {256, 2}), device);
}

}  // namespace

std::int64_t quantized_row_bytes(at::ScalarType format, std::int64_t columns) {
  if (format == int8_rows) return int8_code_bytes(columns) + 4;
  return nf4_code_bytes(columns) + (4 * ceil_div(columns, nf4_block));
}

Tensor quantize(const Tensor& matrix, at::ScalarType format) {
  const NoAutocast as_given;
  const std::int64_t rows = matrix.size(0);
  const std::int64_t columns = matrix.size(1);
  if (format == int8_rows) {
    const Tensor scales = matrix.abs().amax(1, true).div(127);
    const Tensor codes = matrix.div(scales.clamp_min(1e-37)).round().to(at::kChar);
    return at::cat({padded_to(codes, int8_code_bytes(columns)), scales.view(at::kChar)}, 1);
  }
  const Tensor blocks = padded_to(matrix, round_up(columns, nf4_block)).view({rows, -1, nf4_block});
  const Tensor scales = blocks.abs().amax(2, true);
  const Tensor levels = copy_of(nf4_levels.data(), {16});
  const Tensor borders = levels.slice(0, 1).add(levels.slice(0, 0, 15)).div(2);
  const Tensor codes =
      at::bucketize(blocks.mul(scales.clamp_min(2e-38).reciprocal()), borders).to(at::kByte).view({rows, -1, 2});
  const Tensor bytes = codes.select(2, 0).add(codes.select(2, 1), 16);
  return at::cat({bytes.slice(1, 0, nf4_code_bytes(columns)), scales.view({rows, -1}).view(at::kByte)}, 1);
}

Tensor dequantize(const Tensor& rows, std::int64_t columns) {
  const NoAutocast as_given;
  if (!is_quantized(rows.scalar_type())) return rows.to(at::kFloat);
  TORCH_CHECK(rows.size(1) == quantized_row_bytes(rows.scalar_type(), columns), "quantised rows of ", rows.size(1),
              " bytes cannot hold ", columns, " columns");
  if (rows.scalar_type() == int8_rows) {
    return rows.slice(1, 0, columns).to(at::kFloat).mul_(scales_after(rows, int8_code_bytes(columns)));
  }
  const std::int64_t blocks = ceil_div(columns, nf4_block);
  const Tensor bytes = padded_to(rows.slice(1, 0, nf4_code_bytes(columns)), blocks * nf4_block / 2);
  const Tensor levels = nf4_pairs(rows.device()).index_select(0, bytes.to(at::kInt).flatten());
  levels.view({rows.size(0), blocks, nf4_block}).mul_(scales_after(rows, nf4_code_bytes(columns)).unsqueeze(2));
  return levels.view({rows.size(0), blocks * nf4_block}).slice(1, 0, columns).contiguous();
}

}  // namespace trainctl::kernels
