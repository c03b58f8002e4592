#pragma once

#include <memory>
#include <string>
#include <vector>

#include "config/fields.h"

namespace trainctl {

class Callback;

struct CallbackHparams : Hparams {
  static const Registry& registry();

  /// `metrics` are the names that the run will log. Throws BadValue if the callback cannot work with them.
  virtual std::unique_ptr<Callback> build(const std::vector<std::string>& metrics) const = 0;
};

}  // namespace trainctl
