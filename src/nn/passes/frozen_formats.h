#pragma once

#include "core/model.h"
#include "nn/precision/frozen_dtype.h"

namespace trainctl {

/// Marks the parameters that need no gradient as frozen, and gives a format to the matrices among them that only linear
/// layers and embeddings read. Throws BadKey if `wanted` would change nothing.
void choose_frozen_formats(const Model& model, TensorStore& tensors, std::optional<FrozenDtype> wanted);

}  // namespace trainctl
