#pragma once

#include "data/target_reader.h"

namespace trainctl {

/// Reads how well a row's two texts match: a number, or true and false, or yes and no. A row's key is that number.
/// The targets are the numbers as they are, and their notation has the least and the greatest.
std::shared_ptr<const TargetReader> pair_score_reader(const TargetRequest& request, std::string_view objective);

/// Of a key, or of an entry of that notation.
double score_from(std::string_view key);

}  // namespace trainctl
