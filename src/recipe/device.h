#pragma once

#include "config/fields.h"

namespace trainctl {

struct DeviceHparams : Hparams {
  static const Registry& registry();

  void describe(Fields& /*f*/) override {}
  /// Throws if the run cannot have this device.
  virtual void claim() const = 0;
  /// Whether the run is on a GPU. It may start CUDA, so ranks must have been started.
  virtual bool is_gpu() const = 0;
  /// `cpu` or `gpu`, for starting them.
  virtual std::string accelerator() const = 0;
};

}  // namespace trainctl
