#pragma once

#include "config/node.h"
#include "core/dataset.h"

namespace trainctl {

/// A weight for each class, as `class_weights` asks. Empty if it is not set, or if there is no training data.
std::vector<double> class_weights_for(const Node& written, const TargetInfo& target, const Dataset* training_data,
                                      std::int64_t classes);

}  // namespace trainctl
