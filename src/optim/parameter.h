#pragma once

#include <string>

#include "core/batch.h"

namespace trainctl {

/// A trained tensor, as an optimizer sees it. It is always whole: ZeRO and pipelines share out tensors, not slices.
struct Parameter {
  std::string name;
  Tensor weights;
};

}  // namespace trainctl
