#pragma once

#include "checkpoint/shelf.h"
#include "train/assemble.h"
#include "train/position.h"

namespace trainctl {

/// A run's own checkpoint, set against the recipe that it is to continue under.
class ResumedRun {
 public:
  /// Gives a recipe without a seed the checkpoint's. Prints what has changed, and throws if that cannot be applied.
  ResumedRun(Shelved own, const Recipe& recipe);

  const Shelved& own() const { return own_; }
  /// Whether the run has ended, and the recipe asks for no more.
  bool is_over() const { return is_over_; }
  bool stops_early() const { return stops_early_; }

  /// The stored recipe, fit to be left where a user may run it.
  std::string recipe_without_programs() const;

  /// Moves the saved state into `run`.
  Position restore_into(Assembly& run);

 private:
  void explain_new_length(const Assembly& run) const;

  Shelved own_;
  Recipe saved_;
  bool stops_early_;
  bool is_over_;
};

}  // namespace trainctl
