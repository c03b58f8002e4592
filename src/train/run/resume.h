#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "checkpoint/checkpoint_directory.h"
#include "recipe/recipe.h"
#include "train/assembly/assemble_hooks.h"

namespace trainctl {

/// Gives the recipe a run name, if it has none, and returns the run's folder.
fs::path place_run(const Recipe& recipe);

/// Throw if starting afresh would overwrite a run on disk, or in an object store.
void require_unused(const fs::path& folder, const std::optional<CheckpointDirectory>& directory);
void require_unused(const CheckpointDirectory& directory);
void require_unused_remotely(const CheckpointDirectory& directory, const Loggers& loggers);

/// The run's newest whole checkpoint, brought back from an object store if a newer one is there.
/// Nothing only if the run has never saved one.
std::optional<CheckpointFile> find_own_checkpoint(const Recipe& recipe, const fs::path& folder,
                                                  const CheckpointDirectory& directory, const Loggers& loggers);

/// Brings the `latest` link and the object stores up to this checkpoint, in case the run was killed before it could.
void catch_up(const CheckpointFile& newest, const Recipe& recipe, const fs::path& folder,
              const CheckpointDirectory& directory, const Loggers& loggers);

}  // namespace trainctl
