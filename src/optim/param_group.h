#pragma once

#include "config/checker.h"
#include "optim/optimizer_hparams.h"

namespace trainctl {

struct ParamGroup final : Hparams {
  static constexpr std::string_view key = "group";
  static constexpr std::string_view summary = "Parameters with a rate, a decay or an optimizer of their own.";

  static const Registry& registry() {
    static const Registry groups{.kinds = {kind<ParamGroup>()}};
    return groups;
  }

  std::vector<std::string> params;
  std::optional<std::int64_t> ndim;
  std::optional<double> lr;
  std::optional<double> weight_decay;
  Choice<OptimizerHparams> optimizer;

  /// Their rate before the schedulers scale it, where the run's is `base_lr`.
  double lr_or(double base_lr) const { return optimizer ? optimizer->lr : lr.value_or(base_lr); }

  void describe(Fields& f) override {
    f.required("params", params, "Glob patterns over parameter names, such as `*.bias`.");
    f("ndim", ndim, "Only those with this many dimensions. Biases and the weights of norms have 1.",
      {.min = 0, .since = 2});
    f("lr", lr, "Their learning rate, which the schedulers scale. Default: the optimizer's.", {.min = 0});
    f("weight_decay", weight_decay, "Their weight decay. Default: the optimizer's.", {.min = 0});
    f("optimizer", optimizer, "Their optimizer, with its own settings and defaults. Default: the run's.", {.since = 2});
  }

  void resolve(Checker& check) override {
    if (params.empty() && check.given("params")) check.fail("params", "is empty; write a pattern");
    if (!optimizer) return;
    const std::string advice = cat("the group has its own optimizer; move this key under optimizer.", optimizer.key());
    if (lr) check.fail("lr", advice);
    if (weight_decay) check.fail("weight_decay", advice);
  }
};

}  // namespace trainctl
