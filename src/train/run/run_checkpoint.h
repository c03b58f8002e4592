#pragma once

#include "checkpoint/load_settings.h"

namespace trainctl {

/// The same settings, but a path that names a run's folder, or its folder of checkpoints, becomes that of the run's
/// best checkpoint, or else of its latest.
LoadSettings with_folder_resolved(LoadSettings settings);

/// The same for a command's CHECKPOINT.
inline LoadSettings checkpoint_named(const std::string& source) {
  return with_folder_resolved({.path = NameTemplate::literal(source)});
}

}  // namespace trainctl
