#pragma once

#include "data/target_reader.h"

namespace trainctl {

/// Reads each row's set of labels: from a list, from text with a delimiter, or from columns of 0 and 1. Null if the
/// objective is not decided and the columns do not look so. `objective` is its key.
std::shared_ptr<const TargetReader> label_set_reader(const TargetRequest& request, std::string_view objective,
                                                     const std::optional<std::string>& delimiter);

}  // namespace trainctl
