#pragma once

#include "data/token_dataset.h"
#include "text/token_file.h"

namespace trainctl {

/// Running text, cut into samples of the data's length one after another. What is left at the end is not used.
std::shared_ptr<const Dataset> window_rows(std::shared_ptr<const TokenFile> tokens, DataInfo info,
                                           TokenBatching batching);

/// A sample for each record, of which only the completion is learnt. One that is too long loses its end.
std::shared_ptr<const Dataset> completion_rows(std::shared_ptr<const TokenFile> tokens, DataInfo info,
                                               TokenBatching batching);

}  // namespace trainctl
