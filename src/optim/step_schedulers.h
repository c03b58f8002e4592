#pragma once

#include <algorithm>
#include <cmath>

#include "optim/scheduler.h"

namespace trainctl {

struct StepDecay final : Scheduler {
  static constexpr std::string_view key = "step";
  static constexpr std::string_view summary = "Multiplies the rate by gamma at regular intervals.";

  Time step_size;
  double gamma = 0.1;

  void describe(Fields& f) override {
    f.required("step_size", step_size, "Time between drops.");
    f("gamma", gamma, "Factor of each drop.", {.min = 0});
  }
  double multiplier(const Moment& now) const override {
    return std::pow(gamma, std::floor(now.periods_of("step_size", step_size)));
  }
};

struct MultiStep : Scheduler {
  static constexpr std::string_view key = "multistep";
  static constexpr std::string_view summary = "Multiplies the rate by gamma at each milestone.";

  std::vector<Time> milestones;
  double gamma = 0.1;

  void describe(Fields& f) override {
    f.required("milestones", milestones, "When the rate drops, counted from the start of training.");
    f("gamma", gamma, "Factor of each drop.", {.min = 0});
  }
  double multiplier(const Moment& now) const override {
    return std::pow(gamma, static_cast<double>(
                               std::ranges::count_if(milestones, [&](Time time) { return now.has_reached(time); })));
  }
};

struct MultiStepWithWarmup final : MultiStep {
  static constexpr std::string_view key = "multistep_with_warmup";
  static constexpr std::string_view summary = "multistep, after a linear warm-up from 0.";

  Time t_warmup;

  void describe(Fields& f) override {
    f.required("t_warmup", t_warmup, "Length of the warm-up.");
    MultiStep::describe(f);
  }
  double multiplier(const Moment& now) const override {
    const double warmth = now.warmed_up(t_warmup);
    return warmth < 1 ? warmth : MultiStep::multiplier(now);
  }
};

struct ConstantFactor final : Scheduler {
  static constexpr std::string_view key = "constant";
  static constexpr std::string_view summary = "alpha until t_max, then 1.";

  double alpha = 1;
  Time t_max = 1_dur;

  void describe(Fields& f) override {
    f("alpha", alpha, "The multiplier.", {.min = 0});
    f("t_max", t_max, "When it stops applying.");
  }
  double multiplier(const Moment& now) const override { return now.has_reached(t_max) ? 1 : alpha; }
};

}  // namespace trainctl
