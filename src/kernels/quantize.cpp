#include <ATen/ops/constant_pad_nd.h>

#include "core/autocast.h"
#include "core/device.h"
#include "kernels/cpu/frozen/quantize_passes.h"
#include "kernels/cpu/threads.h"
#include "kernels/frozen_linear.h"
#include "kernels/quantized_layout.h"

namespace trainctl::kernels {
namespace {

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
  TORCH_CHECK(is_quantized(format) && matrix.is_cpu() && matrix.dim() == 2 && matrix.is_contiguous(),
              "quantize takes a contiguous matrix on the host, and int8 or nf4");
  const std::int64_t columns = matrix.size(1);
  const std::int64_t row_bytes = quantized_row_bytes(format, columns);
  Tensor rows = empty_of(format, {matrix.size(0), row_bytes});
  const float* const values = matrix.const_data_ptr<float>();
  auto* const bytes = static_cast<std::uint8_t*>(rows.data_ptr());
  const auto quantize_row = format == int8_rows ? frozen::quantize_int8 : frozen::quantize_nf4;
  run_parts(parts_for(matrix.numel()), matrix.size(0), [&](Part part) {
    for (std::int64_t row = part.begin; row < part.end; ++row) {
      quantize_row(values + (row * columns), columns, bytes + (row * row_bytes));
    }
  });
  return rows;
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
  const std::int64_t code_bytes = nf4_code_bytes(columns);
  const Tensor bytes = at::constant_pad_nd(rows.slice(1, 0, code_bytes), {0, (blocks * nf4_block / 2) - code_bytes});
  const Tensor levels = nf4_pairs(rows.device()).index_select(0, bytes.to(at::kInt).flatten());
  levels.view({rows.size(0), blocks, nf4_block}).mul_(scales_after(rows, code_bytes).unsqueeze(2));
  return levels.view({rows.size(0), blocks * nf4_block}).slice(1, 0, columns).contiguous();
}

}  // namespace trainctl::kernels
