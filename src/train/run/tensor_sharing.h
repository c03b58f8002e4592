#pragma once

#include <optional>

#include "checkpoint/checkpoint_directory.h"
#include "core/model.h"

namespace trainctl {

// These give every rank rank 0's tensors, though no rank could hold them all. A rank that sees the same files reads
// those. Any other is sent a copy, which it keeps in a temporary file. Each is a collective.

void share_checkpoint(std::optional<CheckpointFile>& checkpoint);

/// A model's files, and what is loaded over them, may differ between machines. The tensors are not filled yet.
void share_weights(const Model& model, const TensorStore& tensors);

}  // namespace trainctl
