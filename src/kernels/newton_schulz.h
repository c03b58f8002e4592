#pragma once

#include <cstdint>

#include "core/batch.h"

namespace trainctl::kernels {

/// Each step applies a s + b s^3 + c s^5 to every singular value s of a matrix, and keeps its singular vectors.
struct NewtonSchulz {
  double a = 0;
  double b = 0;
  double c = 0;
  std::int64_t steps = 0;
  double eps = 0;  ///< The least norm that the matrix is first divided by.
};

/// Every result on the way is rounded to bfloat16, as in `torch.optim.Muon`, whichever type holds it.
Tensor orthogonalised(const Tensor& matrix, const NewtonSchulz& iteration);
Tensor plain_orthogonalised(const Tensor& matrix, const NewtonSchulz& iteration);

}  // namespace trainctl::kernels
