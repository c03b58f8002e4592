#include "train/device.h"

#include "base/error.h"
#include "base/log.h"

namespace trainctl {
namespace {

struct Cpu final : DeviceHparams {
  static constexpr std::string_view key = "cpu";
  static constexpr std::string_view summary = "The processor.";

  void claim() const override {}
};

struct Gpu final : DeviceHparams {
  static constexpr std::string_view key = "gpu";
  static constexpr std::string_view summary =
      "A CUDA device. A recipe with it can be checked, but this release cannot train on one.";

  void claim() const override {
    throw Error(ExitCode::surroundings, "device: this release trains on the CPU only; add --device cpu");
  }
};

struct Automatic final : DeviceHparams {
  static constexpr std::string_view key = "auto";
  static constexpr std::string_view summary =
      "The best device that can be used, which in this release is the processor.";

  void claim() const override { log::info("device auto: using the CPU, the only device that this release trains on"); }
};

}  // namespace

const Registry& DeviceHparams::registry() {
  static const Registry devices{.kinds = {kind<Cpu>(), kind<Gpu>(), kind<Automatic>()}};
  return devices;
}

}  // namespace trainctl
