#pragma once

#include <memory>

#include "core/objective.h"

namespace trainctl {

// Both take vectors as [samples, texts, width], whose dot products are their similarities. `scale` multiplies those.

/// Each query is to pick its own match from the matches and negatives of the whole batch (Henderson and others, 2017).
/// A text is no negative if it is the query itself, or matches the same query or class anywhere in the batch.
std::unique_ptr<WholeBatchLoss> in_batch_negatives_loss(double scale);

/// CoSENT (Su, 2022): of any two pairs, the one with the higher score is to be the more similar. So only the order of
/// the scores counts.
std::unique_ptr<WholeBatchLoss> cosent_loss(double scale);

}  // namespace trainctl
