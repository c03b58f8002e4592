#pragma once

#include "core/data_info.h"
#include "core/state.h"

namespace trainctl {

/// Pads the rows of a batch of text to `full_length`, lays them end to end, and cuts them into rows of `length`. What
/// is left at the end is dropped.
void recut_rows(State& state, std::int64_t full_length, std::int64_t length);

/// Throws BadKey if the rows start with a prompt, which cutting would part from its completion.
void require_running_text(const Batch& sample);

/// Throws BadKey unless each token of the data predicts the next.
void require_next_tokens(const DataInfo& data);

}  // namespace trainctl
