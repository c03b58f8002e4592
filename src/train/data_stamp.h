#pragma once

#include <string>

#include "train/recipe.h"

namespace trainctl {

/// The `stamp` that a run of this recipe would find its data to have. It reads the data, and shows no messages. Empty
/// if the data cannot be read.
std::string data_stamp(const Recipe& recipe);

}  // namespace trainctl
