#pragma once

#include "core/batch.h"

namespace trainctl::kernels::frozen {

/// `left` times `weight` or its transpose, plus `bias` if defined, then ReLU if asked.
struct Operands {
  Tensor left;    ///< Dense, and float32 or bfloat16.
  Tensor weight;  ///< Its rows or its columns are dense.
  std::int64_t weight_columns = 0;
  bool transposes_weight = false;
  at::ScalarType operand_type = at::kFloat;  ///< What both are rounded to, unless they are multiplied in integers.
  at::ScalarType result_type = at::kFloat;
  Tensor bias;
  bool relu = false;
};

Tensor matmul(const Operands& operands);

}  // namespace trainctl::kernels::frozen
