#pragma once

#include "data/loading/feed.h"
#include "io/tabular/row_source.h"

namespace trainctl {

/// For a model that tags or embeds single texts: the lines of a file, the sentences of a CoNLL file, or with `format`,
/// a table's column.
std::unique_ptr<Feed> open_raw_texts(const fs::path& input, std::optional<TableFormat> format, const DataInfo& info,
                                     const FeedSettings& settings);

}  // namespace trainctl
