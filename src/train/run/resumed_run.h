#pragma once

#include "checkpoint/checkpoint_directory.h"
#include "recipe/recipe_changes.h"
#include "train/assembly/assemble.h"
#include "train/position.h"

namespace trainctl {

/// A run's own checkpoint, set against the recipe that it is to continue under.
class ResumedRun {
 public:
  /// Gives a recipe without a seed the checkpoint's. Prints what has changed, and throws if that cannot be applied.
  ResumedRun(CheckpointFile own, const Recipe& recipe);

  const CheckpointFile& own() const { return own_; }
  /// Throws if the training data has changed, unless the recipe accepts that. What follows holds only after this.
  void check_data(const RunData& data, const Recipe& recipe);

  /// Whether its scores are of other evaluation data.
  bool voids_scores() const { return voids_scores_; }
  /// Whether the run has ended, and the recipe asks for no more.
  bool is_over() const { return is_over_; }
  bool stops_early() const { return stops_early_; }

  /// As `TrainerHparams::goal`, among the metrics that the run has measured.
  std::optional<Goal> goal(const Recipe& recipe) const;

  /// The stored recipe, fit to be left where a user may run it.
  std::string recipe_without_programs() const;

  /// Moves the saved state into `run`.
  Position restore_into(Assembly& run);

 private:
  void explain_new_length(const Assembly& run) const;

  CheckpointFile own_;
  Recipe saved_;
  std::vector<RecipeChange> changes_;
  bool has_changed_data_ = false;
  bool voids_scores_ = false;
  bool stops_early_ = false;
  bool is_over_ = false;
};

}  // namespace trainctl
