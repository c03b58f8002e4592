#pragma once

#include <string>
#include <vector>

#include "base/assets.h"

namespace trainctl {

struct Model;

/// Puts the norms with running statistics that `freeze` or LoRA leave untrained into evaluation mode for good, and
/// lists them among the model's assets. A resumed run, whose assets are `stored`, freezes those that it has listed.
void freeze_statistics(Model& model, const std::vector<std::string>& freeze, const Assets* stored);

}  // namespace trainctl
