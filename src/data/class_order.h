#pragma once

#include <string>
#include <vector>

#include "core/model_needs.h"

namespace trainctl {

/// The classes that the model is to have, given those `found` in the data, which are sorted.
std::vector<std::string> classes_for_model(std::vector<std::string> found, const ModelNeeds& needs);

}  // namespace trainctl
