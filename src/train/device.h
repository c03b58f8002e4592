#pragma once

#include "config/fields.h"

namespace trainctl {

struct DeviceHparams : Hparams {
  static const Registry& registry();

  void describe(Fields& /*f*/) override {}
  /// Throws if the run cannot have this device.
  virtual void claim() const = 0;
};

}  // namespace trainctl
