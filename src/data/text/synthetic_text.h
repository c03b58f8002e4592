#pragma once

#include "data/text/token_dataset.h"

namespace trainctl {

/// Rows of random tokens that fill the data's length, with random labels if its targets are labels. They are the same
/// in every run, and differ between splits. Sample i repeats sample i mod `unique_samples`.
std::shared_ptr<const Dataset> make_synthetic_text(DataInfo info, TokenBatching batching, std::int64_t size,
                                                   std::int64_t unique_samples, std::string_view split);

}  // namespace trainctl
