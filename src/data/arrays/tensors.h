#pragma once

#include "data/dataset_hparams.h"
#include "data/table/table.h"
#include "data/task.h"

namespace trainctl {

struct TensorData final : OwnData {
  static constexpr std::string_view key = "tensors";
  static constexpr std::string_view summary =
      "Your own arrays, with a sample for each index of their first dimension: safetensors, npz or npy.";

  std::vector<std::string> inputs;
  std::optional<ColumnNames> targets;
  std::optional<Task> task;
  std::optional<double> divisor;
  bool scale_targets = false;

  void describe(Fields& f) override {
    f.required("path", path, "A safetensors or npz file, a folder of npy files, or the npy file of the inputs.");
    f("inputs", inputs,
      "The arrays that the model gets, in order. Default: `inputs`, or the only one besides the targets.");
    f("targets", targets,
      "The array to predict, or a list of them. Default: `targets`, or else `labels`, `y` or `arr_1`.");
    f("task", task, "Default: classification for integer targets, regression for floats.");
    f("divisor", divisor, "Inputs are divided by it, which makes floats of integers: 255 for images of bytes.",
      {.above = 0});
    f("scale_targets", scale_targets,
      "Learn values less their mean, over their standard deviation. Scores and predictions keep their units.",
      {.since = 2});
    FolderData::describe(f);
  }

  bool names_several_targets() const override { return targets && targets->names.size() > 1; }
  DatasetPtr open(const Opening& opening) const override;
};

/// Samples without targets, for a model that was trained on `fitted`.
DatasetPtr open_unlabelled_tensors(const std::filesystem::path& file, const DataInfo& fitted);

}  // namespace trainctl
