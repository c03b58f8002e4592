#pragma once

#include "core/batch.h"

namespace trainctl::kernels {

// Over the last dimension, which is as long as `weight`.

Tensor layer_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, double eps);
Tensor plain_layer_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, double eps);

Tensor rms_norm(const Tensor& input, const Tensor& weight, double eps);
Tensor plain_rms_norm(const Tensor& input, const Tensor& weight, double eps);

}  // namespace trainctl::kernels
