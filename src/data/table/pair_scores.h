#pragma once

#include "data/target_reader.h"

namespace trainctl {

/// Reads how well a row's two texts match: a number, or true and false, or yes and no. A row's key is that number.
/// The targets are gains: the numbers if they lie from 0 to 1, and otherwise the file's range scaled to that.
std::shared_ptr<const TargetReader> pair_score_reader(const TargetRequest& request, std::string_view objective);

/// Of a key.
double score_from(std::string_view key);

}  // namespace trainctl
