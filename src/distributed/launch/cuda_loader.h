#pragma once

#include <string>

namespace trainctl::dist {

/// Loads LibTorch's CUDA half, if it has one and the machine has NVIDIA's driver. It must be called before anything
/// asks LibTorch about CUDA, since the first answer is kept. CUDA is not initialised, so ranks can still be forked.
void load_cuda();

/// Whether `load_cuda` found the driver, or a CUDA that was loaded before.
bool has_gpu_driver();

struct GpuObstacle {
  std::string cause;
  std::string remedy;
};

/// Why there is no GPU to count.
const GpuObstacle& gpu_obstacle();

}  // namespace trainctl::dist
