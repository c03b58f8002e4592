#pragma once

#include "checkpoint/checkpoint_directory.h"
#include "checkpoint/tensor_state.h"
#include "train/assembly/assemble.h"
#include "train/position.h"

namespace trainctl {

/// Gives a recipe without a seed that of `start`, if the run continues from that state or must hold the same samples
/// out, or else a drawn one.
void resolve_seed(const Recipe& recipe, const Checkpoint* start);

/// Reads `load_path`. Downloads pass through `scratch_folder`. Marked weights-only if no more is to be taken from it.
CheckpointFile fetch_load_path(const Recipe& recipe, const fs::path& scratch_folder);

/// Other data makes it a new training, which takes only the weights. Those are the ones that were evaluated.
void prepare_start(CheckpointFile& loaded, const RunData& data, const Recipe& recipe);

/// Makes stoppers start afresh, and forgets the metrics.
void forget_scores(Checkpoint& checkpoint, const Recipe& recipe);

/// Schedules count a run of epochs in batches. If an epoch now has another number of them, so must those that are done.
void recount_batches(Assembly& run);

/// Puts the checkpoint's weights into the run and, unless it is weights-only, all the rest of its state.
Position restore(Assembly& run, const Checkpoint& checkpoint, const std::string& name, const RestoreOptions& options);

/// The same for the checkpoint that `load_path` gave, as the start of a new run.
Position start_from(CheckpointFile& start, Assembly& run, const Recipe& recipe);

}  // namespace trainctl
