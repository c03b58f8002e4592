#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/checker.h"
#include "data/dataset_hparams.h"

namespace trainctl {

struct EvaluatorHparams final : Hparams {
  static constexpr std::string_view key = "evaluator";
  static constexpr std::string_view summary = "Evaluation data whose metrics are logged as metrics/LABEL/NAME.";

  static const Registry& registry() {
    static const Registry evaluators{.kinds = {kind<EvaluatorHparams>()}};
    return evaluators;
  }

  std::string label;
  Choice<DatasetHparams> eval_dataset;
  std::optional<std::vector<std::string>> metric_names;

  void describe(Fields& f) override {
    f.required("label", label, "The name in its metrics' keys.");
    f.required("eval_dataset", eval_dataset, "The data.");
    f("metric_names", metric_names,
      "Which of the model's metrics to compute. Default: all, but F1 and AUROC only for your own data.");
  }

  void resolve(Checker& check) override {
    if (eval_dataset) eval_dataset->take_role(false);
    if (label == "train") {
      check.fail("label", "is what training metrics are logged under; choose another, such as train_set");
    }
    if (label.empty()) check.fail("label", "is empty; write a name");
  }
};

}  // namespace trainctl
