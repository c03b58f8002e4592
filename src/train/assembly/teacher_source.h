#pragma once

#include <memory>

#include "core/provenance.h"
#include "data/dataset_hparams.h"
#include "recipe/recipe.h"

namespace trainctl {

struct StoredRun;
struct Teacher;

/// The frozen model that a recipe's objective names.
class TeacherSource {
 public:
  /// `student` is the run's training data, as `opening` has opened it. `recipe` must outlive this.
  TeacherSource(const Recipe& recipe, const DatasetPtr& student, const Opening& opening);
  ~TeacherSource();

  /// That data, with whatever else the teacher needs of each sample.
  const DatasetPtr& data() const { return data_; }

  /// Adds what the teacher was trained on to a student's past, so that none of it is scored.
  void add_lineage(std::optional<Provenance>& ancestor) const;

  /// On the run's device. `student` describes the data as the split has fitted it.
  std::shared_ptr<const Teacher> build(const DataInfo& student) const;

 private:
  void describe_hub_classifier();
  DatasetPtr read_table_again(const DatasetPtr& student) const;

  const Recipe& recipe_;
  Opening opening_;
  std::string name_;
  std::unique_ptr<StoredRun> stored_;  ///< Null for an image model in Hugging Face's layout.
  std::unique_ptr<Recipe> hub_recipe_;
  DataInfo info_;
  ModelNeeds needs_;
  DatasetPtr data_;
  bool has_own_inputs_ = false;
};

}  // namespace trainctl
