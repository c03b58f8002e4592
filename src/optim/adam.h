#pragma once

#include <cmath>

#include "config/checker.h"
#include "optim/elementwise.h"

namespace trainctl {

/// What optimizers with Adam's two moments share.
struct MomentOptimizer : ElementwiseHparams {
  std::vector<double> betas = {0.9, 0.999};
  double eps = 1e-8;

  void describe(Fields& f) override {
    f("lr", lr, "Learning rate.", {.min = 0});
    f("betas", betas, "Decay rates of the mean gradient and of its mean square.", {.min = 0, .below = 1});
    f("eps", eps, "Added to the denominator.", {.min = 0});
    f("weight_decay", weight_decay, "Strength of the weight decay.", {.min = 0, .fallback = derived_decay()});
  }

  void resolve(Checker& check) override {
    if (betas.size() != 2) check.fail("betas", "takes two numbers, not ", betas.size(), "; write it like [0.9, 0.999]");
  }

  std::vector<std::string_view> slots() const override { return {"exp_avg", "exp_avg_sq"}; }

 protected:
  /// What the manual shows for a default that depends on other keys.
  virtual std::string_view derived_decay() const { return ""; }

  double bias_correction(std::size_t moment, std::int64_t step) const {
    return 1 - std::pow(betas[moment], static_cast<double>(step));
  }
};

struct Adam : MomentOptimizer {
  static constexpr std::string_view key = "adam";
  static constexpr std::string_view summary = "Adam, with weight decay as a term of the gradient.";

  bool amsgrad = false;

  void describe(Fields& f) override {
    MomentOptimizer::describe(f);
    f("amsgrad", amsgrad, "Divide by the largest mean square so far.");
  }

  std::vector<std::string_view> slots() const override {
    auto names = MomentOptimizer::slots();
    if (amsgrad) names.emplace_back("max_exp_avg_sq");
    return names;
  }

  kernels::UpdateRule rule(std::int64_t step, double rate) const override {
    return kernels::AdamRule{
        decay(rate), betas[0], betas[1], rate / bias_correction(0, step), 1 / std::sqrt(bias_correction(1, step)), eps};
  }

 private:
  virtual kernels::Decay decay(double /*rate*/) const { return l2_decay(); }
};

struct AdamW : Adam {
  static constexpr std::string_view key = "adamw";
  static constexpr std::string_view summary =
      "Adam that shrinks the weights by lr times weight_decay, as PyTorch's AdamW does.";

  AdamW() { weight_decay = 0.01; }

 private:
  kernels::Decay decay(double rate) const override { return decay_by_rate(rate); }
};

struct DecoupledAdamW final : AdamW {
  static constexpr std::string_view key = "decoupled_adamw";
  static constexpr std::string_view summary =
      "Adam whose weight decay follows the schedule, and is 1/lr times as strong as adamw's.";

  /// Composer's default of 0.01 takes 1% off every weight at each step, whatever the rate. This one is adamw's.
  void resolve(Checker& check) override {
    AdamW::resolve(check);
    if (!check.given("weight_decay")) weight_decay *= lr;
  }

 private:
  std::string_view derived_decay() const override { return "0.01 * lr"; }
  kernels::Decay decay(double rate) const override { return decay_by_schedule(rate); }
};

}  // namespace trainctl
