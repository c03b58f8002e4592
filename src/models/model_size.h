#pragma once

#include "base/machine.h"
#include "core/model.h"

namespace trainctl {

/// Weights take no memory until they are first written, so this comes between making a network and initialising it.
inline void require_room_for_weights(Layer& network) {
  const std::int64_t parameters = count_parameters(gather_tensors(network));
  require_memory(sizeof(float) * static_cast<double>(parameters), cat("a model of ", counted(parameters, "parameter")),
                 "make the model smaller");
}

}  // namespace trainctl
