#pragma once

#include "data/text/token_dataset.h"
#include "text/corpus/token_file.h"

namespace trainctl {

/// The objective that a data set of preferences is read for.
inline constexpr std::string_view preference_objective = "dpo";

/// A sample for each conversation. One that is too long loses its end, and is left out if no target remains.
std::shared_ptr<const Dataset> conversation_rows(std::shared_ptr<const TokenFile> tokens, DataInfo info,
                                                 TokenBatching batching);

/// The same for preferences. Its tensors are [samples, 2, positions], with the chosen answer first.
std::shared_ptr<const Dataset> preference_rows(std::shared_ptr<const TokenFile> tokens, DataInfo info,
                                               TokenBatching batching);

}  // namespace trainctl
