#pragma once

#include "config/checker.h"
#include "optim/elementwise.h"

namespace trainctl {

struct Sgd : ElementwiseHparams {
  static constexpr std::string_view key = "sgd";
  static constexpr std::string_view summary =
      "Stochastic gradient descent, with weight decay as a term of the gradient.";

  double momentum = 0;
  double dampening = 0;
  bool nesterov = false;

  void describe(Fields& f) override {
    f.required("lr", lr, "Learning rate.", {.min = 0});
    f("momentum", momentum, "Share of the last direction that is kept.", {.min = 0});
    f("weight_decay", weight_decay, "Strength of the weight decay.", {.min = 0});
    f("dampening", dampening, "Share of each new gradient that is kept out of the momentum.", {.min = 0, .max = 1});
    f("nesterov", nesterov, "Use Nesterov's momentum.");
  }

  void resolve(Checker& check) override {
    if (nesterov && (momentum == 0 || dampening != 0)) {
      check.fail("nesterov", "needs momentum above 0 and no dampening; set momentum: 0.9");
    }
  }

  std::vector<std::string_view> slots() const override {
    if (momentum == 0) return {};
    return {"momentum_buffer"};
  }

  kernels::UpdateRule rule(std::int64_t step, double rate) const override {
    return kernels::SgdRule{decay(rate), rate, momentum, step == 1 ? 1 : 1 - dampening, nesterov};
  }

 private:
  virtual kernels::Decay decay(double /*rate*/) const { return l2_decay(); }
};

struct DecoupledSgdw final : Sgd {
  static constexpr std::string_view key = "decoupled_sgdw";
  static constexpr std::string_view summary = "SGD whose weight decay follows the schedule, whatever the size of lr.";

 private:
  kernels::Decay decay(double rate) const override { return decay_by_schedule(rate); }
};

}  // namespace trainctl
