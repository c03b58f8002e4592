#include "recipe/device.h"

#include "base/error.h"
#include "base/log.h"
#include "distributed/launch/cuda_loader.h"
#include "distributed/launch/devices.h"

namespace trainctl {
namespace {

struct Cpu final : DeviceHparams {
  static constexpr std::string_view key = "cpu";
  static constexpr std::string_view summary = "The processor.";

  void claim() const override {}
  bool is_gpu() const override { return false; }
  std::string accelerator() const override { return "cpu"; }
};

struct Gpu final : DeviceHparams {
  static constexpr std::string_view key = "gpu";
  static constexpr std::string_view summary = "A CUDA device for each rank. It needs a LibTorch with CUDA.";

  void claim() const override {
    if (dist::count_gpus() == 0) throw dist::no_gpu();
  }
  bool is_gpu() const override { return true; }
  std::string accelerator() const override { return "gpu"; }
};

struct Automatic final : DeviceHparams {
  static constexpr std::string_view key = "auto";
  static constexpr std::string_view summary = "The GPU if one can be used, and otherwise the processor.";

  void claim() const override {
    const auto& [cause, remedy] = dist::gpu_obstacle();
    if (is_gpu()) {
      log::info("device auto: using the GPU");
    } else if (dist::has_gpu_driver()) {
      log::warning("device auto: using the CPU, as ", cause, "; ", remedy, ", or add --device cpu");
    } else {
      log::info("device auto: using the CPU, as ", cause);
    }
  }
  bool is_gpu() const override { return dist::count_gpus() > 0; }
  std::string accelerator() const override { return dist::count_gpus_from_outside() > 0 ? "gpu" : "cpu"; }
};

}  // namespace

const Registry& DeviceHparams::registry() {
  static const Registry devices{.kinds = {kind<Cpu>(), kind<Gpu>(), kind<Automatic>()}};
  return devices;
}

}  // namespace trainctl
