#pragma once

#include "core/hooks.h"

namespace trainctl {

/// Adds the objective's scalars to each step's record, as `loss/train/NAME`. They are means over all ranks' samples.
std::unique_ptr<Algorithm> scalar_log(std::vector<std::string> names);

}  // namespace trainctl
