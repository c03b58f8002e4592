#pragma once

#include <ATen/core/ivalue.h>

#include <map>
#include <span>
#include <string>
#include <vector>

// The operators that LibTorch has only for CUDA, computed plainly on the host. Each refuses what the real one does.

namespace trainctl::simulated {

/// Arguments come in the order of the operator's schema, with their tensors on the host.
using Arguments = std::span<const c10::IValue>;
using Results = std::vector<c10::IValue>;
using CudaKernels = std::map<std::string, Results (*)(Arguments)>;

CudaKernels attention_kernels();
CudaKernels norm_kernels();

/// Makes `scaled_dot_product_attention` choose among its kernels as it does on a GPU.
void choose_attention_as_cuda_does();

inline at::Tensor optional_tensor(const c10::IValue& value) { return value.isNone() ? at::Tensor() : value.toTensor(); }

}  // namespace trainctl::simulated
