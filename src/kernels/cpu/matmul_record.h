#pragma once

#include <ATen/record_function.h>

#include <array>

#include "core/batch.h"

namespace trainctl::kernels {

/// Shows its scope to LibTorch's profiler as a matmul or a convolution, with the operands' shapes.
class MatmulRecord {
 public:
  static constexpr const char* name = "trainctl::product";

  /// Its last input is the number of floating-point operations.
  MatmulRecord(const Tensor& left, const Tensor& right, std::int64_t multiplications) {
    if (!record_.isActive()) return;
    const std::array<const c10::IValue, 3> inputs = {left, right, 2 * multiplications};
    record_.before(name, c10::ArrayRef<const c10::IValue>(inputs.data(), inputs.size()));
  }

 private:
  at::RecordFunction record_{at::RecordScope::FUNCTION};
};

}  // namespace trainctl::kernels
