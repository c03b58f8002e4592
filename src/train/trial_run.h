#pragma once

#include "train/assembly/assemble.h"
#include "train/run/restore.h"

namespace trainctl {

/// A run that writes nothing. It is assembled where its `load_path` would start it.
class TrialRun {
 public:
  /// `recipe` must outlive this.
  explicit TrialRun(const Recipe& recipe);

  Assembly& assembly() { return run_; }
  /// Completes the run, as `complete` does, and gives it the loaded weights.
  void start(std::optional<Ranks> planned = std::nullopt);

 private:
  const Recipe& recipe_;
  std::optional<CheckpointFile> loaded_;
  Assembly run_;
};

}  // namespace trainctl
