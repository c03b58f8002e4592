#pragma once

#include <filesystem>
#include <string_view>

namespace trainctl {

/// Whether a file, which starts so, is one that `predict` wrote: it has a column of predictions, at most one of ids in
/// front of that, and none of the user's own behind.
bool looks_like_predictions(const std::filesystem::path& file, std::string_view start);

}  // namespace trainctl
