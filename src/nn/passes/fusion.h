#pragma once

#include "core/layer.h"

namespace trainctl {

/// Folds residual additions into the batch norm or dropout before them, ReLUs into the layer before them, and
/// SiLU, ReLU6 and hardswish into a batch norm. It runs after all other rewrites, and changes no tensor's name or
/// layout.
void fuse_layers(Layer& root);

}  // namespace trainctl
