#pragma once

#include "base/random.h"
#include "core/batch.h"
#include "core/tensor_source.h"

/// Random tensors whose element i is draw i of a key, whatever the number of threads or LibTorch's version.
namespace trainctl::kernels {

TensorSource uniform_source(RandomKey key, double low, double high);

// A tensor that is only declared draws nothing yet.
void fill_uniform(const Tensor& tensor, RandomKey key, double low, double high);
void fill_normal(const Tensor& tensor, RandomKey key, double stddev);

/// 0 with probability `rate`, and otherwise 1 / (1 - rate). A GPU makes other draws, which also follow from the key.
Tensor dropout_mask(at::IntArrayRef shape, RandomKey key, double rate, at::Device device = at::kCPU);

/// Makes the draws of LibTorch's own operators on the device follow from the key.
void seed_library(at::Device device, RandomKey key);

}  // namespace trainctl::kernels
