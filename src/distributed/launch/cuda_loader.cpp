#include "distributed/launch/cuda_loader.h"

#include <ATen/detail/CUDAHooksInterface.h>
#include <dlfcn.h>
#include <link.h>

#include "base/files.h"
#include "base/text.h"

namespace trainctl::dist {

namespace {

struct CudaStatus {
  bool has_driver = true;
  GpuObstacle obstacle = {"no GPU can be used", "check nvidia-smi and CUDA_VISIBLE_DEVICES"};
};

CudaStatus& cuda_status() {
  static CudaStatus status;
  return status;
}

/// The file that libtorch_cpu was loaded from. The other half must be of the same LibTorch, so it is taken from there.
fs::path path_of_libtorch_cpu() {
  fs::path found;
  ::dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t /*size*/, void* result) {
        if (!fs::path(library->dlpi_name).filename().string().starts_with("libtorch_cpu.so")) return 0;
        *static_cast<fs::path*>(result) = library->dlpi_name;
        return 1;
      },
      &found);
  return found;
}

bool load_library(const fs::path& library) { return ::dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL) != nullptr; }

}  // namespace

void load_cuda() {
  if (at::CUDAHooksRegistry()->Has("CUDAHooks")) return;  // It was linked or preloaded.
  CudaStatus& status = cuda_status();
  status.has_driver = load_library("libcuda.so.1");
  if (!status.has_driver) {
    status.obstacle = {"this machine has no NVIDIA driver (libcuda.so.1)", "install it (a container needs --gpus all)"};
    return;
  }
  const fs::path folder = path_of_libtorch_cpu().parent_path();
  if (!path_exists(folder / "libtorch_cuda.so")) {
    status.obstacle = {cat("the LibTorch in ", folder, " has no CUDA"),
                       "install a PyTorch with CUDA (in a checkout, use tools/run --cuda)"};
    return;
  }
  if (!load_library(folder / "libtorch_cuda.so")) {
    status.obstacle = {cat("LibTorch's CUDA cannot be loaded (", ::dlerror(), ')'),
                       "check LD_LIBRARY_PATH and that PyTorch's nvidia packages are installed"};
    return;
  }
  // cuDNN asks for NVRTC by name alone, and does not know where a wheel keeps it. This library does, and brings it in.
  load_library(folder / "libcaffe2_nvrtc.so");
}

bool has_gpu_driver() { return cuda_status().has_driver; }

const GpuObstacle& gpu_obstacle() { return cuda_status().obstacle; }

}  // namespace trainctl::dist
