#pragma once

#include "kernels/cpu/matmul/matmul.h"
#include "kernels/cpu/memory.h"

/// Products of tensors. Each is a matrix whose rows or columns are dense.
namespace trainctl::kernels {

/// Any tensor as a contiguous matrix, with a row for each vector along its last dimension.
inline Tensor dense_rows(const Tensor& tensor) { return tensor.tensor_data().contiguous().view({-1, tensor.size(-1)}); }

/// Of float32.
MatrixView view_of(const Tensor& matrix);

/// Of any format. Quantised rows do not tell how many `columns` they hold.
StoredMatrix stored_matrix(const Tensor& matrix, std::int64_t columns);

/// All three are float32, and `result` is contiguous.
Matmul matmul_of(const Tensor& left, const Tensor& right, const Tensor& result);

/// Of float32 matrices. Autograd does not see it.
Tensor product_of(const Tensor& left, const Tensor& right);

}  // namespace trainctl::kernels
