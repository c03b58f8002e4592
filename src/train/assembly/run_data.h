#pragma once

#include "checkpoint/checkpoint.h"
#include "data/split/holdout.h"
#include "recipe/recipe.h"

namespace trainctl {

class TeacherSource;

/// The checkpoint whose preprocessing and samples a run takes over, if there is one.
struct Inheritance {
  const Checkpoint* checkpoint = nullptr;
  std::string name;
  bool is_resumed = false;  ///< Then its assets stand in for the model's files too.
};

struct EvaluationSet {
  std::string path;  ///< Of its key.
  std::string label;
  DatasetPtr dataset;
  const DatasetHparams* settings = nullptr;  ///< Null for held-out data, which is read once, in order.
  std::optional<std::vector<std::string>> metric_names;
};

/// A run's data, opened and split. It refers to the recipe.
struct RunData {
  DataInfo info;
  DatasetPtr training;  ///< Null under `eval`.
  std::vector<EvaluationSet> evaluation;
  std::shared_ptr<const TeacherSource> teacher;  ///< Null unless the run is to learn from one.
  Provenance provenance;
  /// How the training data differs from the checkpoint's. Empty if it does not.
  std::string change;

  /// Of the content of all its data sets.
  std::string stamp;
  /// Equal for runs whose scores can be compared, as in DataIdentity.
  std::string subject;

  /// The class that these metrics are for, if any is for one.
  std::optional<std::string> positive_class_of(const Numbers& metrics) const;
  /// Whether the checkpoint's scores are not of the data that is evaluated now.
  bool voids_scores_of(const Checkpoint& checkpoint) const;
};

/// `stored` is a checkpoint's assets, or null.
ModelNeeds needs_of_model(const Recipe& recipe, const Assets* stored);

/// No evaluation set has a sample that is, or was, trained on. The recipe must have a seed. Every rank calls it.
RunData open_run_data(const Recipe& recipe, const Inheritance& from = {});

/// For `eval`. Samples that were trained on become a set of their own.
RunData open_evaluation_data(const Recipe& recipe, const Checkpoint& checkpoint, const std::string& name);

}  // namespace trainctl
