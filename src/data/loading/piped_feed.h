#pragma once

#include "data/loading/feed.h"

namespace trainctl {

/// Reads `pipe` through the file `copy`, since readers go over their input twice. With `streams`, text is passed on
/// portion by portion as it arrives. Otherwise all of it is awaited.
std::unique_ptr<Feed> open_piped_feed(const fs::path& pipe, const fs::path& copy, bool streams,
                                      const DatasetHparams& trained_on, const DataInfo& info,
                                      const FeedSettings& settings);

}  // namespace trainctl
