#include "kernels/cpu/matmul/tensor_matmul.h"

#include "kernels/cpu/matmul_record.h"
#include "kernels/frozen_linear.h"

namespace trainctl::kernels {
namespace {

MatrixFormat format_of(at::ScalarType type) {
  if (type == int8_rows) return MatrixFormat::int8;
  if (type == nf4_rows) return MatrixFormat::nf4;
  if (type == at::kHalf) return MatrixFormat::float16;
  return type == at::kBFloat16 ? MatrixFormat::bfloat16 : MatrixFormat::float32;
}

bool has_dense_rows(const Tensor& matrix) { return matrix.stride(1) == 1 || matrix.size(1) == 1; }

}  // namespace

MatrixView view_of(const Tensor& matrix) {
  if (has_dense_rows(matrix)) return {floats(matrix), matrix.stride(0), 1};
  return {floats(matrix), 1, matrix.stride(1)};
}

StoredMatrix stored_matrix(const Tensor& matrix, std::int64_t columns) {
  const bool is_transposed = !has_dense_rows(matrix);
  return {.start = static_cast<const std::uint8_t*>(matrix.const_data_ptr()),
          .format = format_of(matrix.scalar_type()),
          .rows = is_transposed ? columns : matrix.size(0),
          .columns = is_transposed ? matrix.size(0) : columns,
          .row_stride = matrix.stride(is_transposed ? 1 : 0) * matrix.element_size(),
          .is_transposed = is_transposed};
}

Matmul matmul_of(const Tensor& left, const Tensor& right, const Tensor& result) {
  return {.rows = left.size(0),
          .depth = left.size(1),
          .columns = right.size(1),
          .left = view_of(left),
          .right = stored_matrix(right, right.size(1)),
          .result = floats(result)};
}

Tensor product_of(const Tensor& left, const Tensor& right) {
  const MatmulRecord record(left, right, left.numel() * right.size(1));
  Tensor result = empty_floats({left.size(0), right.size(1)});
  multiply(std::array{matmul_of(left, right, result)});
  return result;
}

}  // namespace trainctl::kernels
