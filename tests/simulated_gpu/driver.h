#pragma once

#include <c10/core/Allocator.h>

#include <string_view>

// A GPU in the host's memory, for testing without one. LibTorch takes it for CUDA: tensors on different devices do not
// mix, autocast uses CUDA's lists, and backward runs in a thread of its own. These variables steer it:
//
//   SIMULATED_GPU_COUNT  how many there are, before CUDA_VISIBLE_DEVICES; default 2
//   SIMULATED_GPU_BYTES  each one's memory, as a list by its number; default: no limit
//   SIMULATED_GPU_MAJOR  each one's compute capability, as such a list; default 8, which has bf16 and FlashAttention
//   SIMULATED_GPU_LOG    a file that gets a line for each operator, and `wait` wherever a real one would stall the host

namespace trainctl::simulated {

inline const c10::Device gpu(c10::kCUDA, 0);

/// Turns the host's memory into the GPU's. Throws if that is full.
c10::DataPtr adopt(c10::DataPtr memory, std::size_t bytes);
c10::Allocator& gpu_allocator();
bool is_pinned(const void* data);
bool is_ampere();

void note(std::string_view line);

}  // namespace trainctl::simulated
