#pragma once

#include "data/loading/feed.h"

namespace trainctl {

/// A sample for each line. A language model is asked for the next token, or for the first masked one.
std::unique_ptr<Feed> open_lines(const std::filesystem::path& input, const DataInfo& info,
                                 const FeedSettings& settings);

}  // namespace trainctl
