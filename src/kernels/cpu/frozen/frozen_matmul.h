#pragma once

#include "core/batch.h"
#include "kernels/cpu/matmul/matmul.h"

namespace trainctl::kernels::frozen {

/// `left` times `weight` or its transpose, plus `bias` if defined, plus `low_rank`, then ReLU if asked.
struct Operands {
  Tensor left;    ///< Dense, and float32 or bfloat16.
  Tensor weight;  ///< Its rows or its columns are dense.
  std::int64_t weight_columns = 0;
  bool transposes_weight = false;
  at::ScalarType operand_type = at::kFloat;  ///< What both are rounded to, unless they are multiplied in integers.
  at::ScalarType result_type = at::kFloat;
  Tensor bias;
  LowRankTerm low_rank;  ///< Only where the operands are float32.
  bool relu = false;
};

/// Whether a linear layer with these tensors can be computed so.
bool suits(const Tensor& input, const Tensor& weight, const Tensor& bias);

Tensor matmul(const Operands& operands);

}  // namespace trainctl::kernels::frozen
