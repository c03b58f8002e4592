#pragma once

#include "callbacks/callback_hparams.h"
#include "core/direction.h"
#include "metrics/registry.h"

namespace trainctl {

struct EarlyStopper final : CallbackHparams {
  static constexpr std::string_view key = "early_stopper";
  static constexpr std::string_view summary = "Ends the run when an evaluation metric has stopped improving.";

  std::string monitor;
  std::optional<Direction> mode;
  double min_delta = 0;
  Time patience = 1_ep;

  void describe_own(Fields& f) override {
    f.required("monitor", monitor, "The metric: Accuracy, or in full metrics/eval/Accuracy.");
    f("mode", mode, "Which end of the metric is best. Default: min for losses and errors, otherwise max.");
    f("min_delta", min_delta, "A gain must be larger than this to count.", {.min = 0});
    f("patience", patience, "The run stops at an evaluation this long after the last gain.");
  }
  void check_metrics(const std::vector<std::string>& metrics) const override { find_metric(monitor, metrics); }
  bool may_stop_run() const override { return true; }
  std::optional<Goal> goal() const override { return Goal{monitor, mode.value_or(usual_direction(monitor))}; }
  std::unique_ptr<Callback> build(const CallbackSite& site) const override;
};

}  // namespace trainctl
