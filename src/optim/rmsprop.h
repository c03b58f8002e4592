#pragma once

#include "optim/elementwise.h"

namespace trainctl {

struct RmsProp final : ElementwiseHparams {
  static constexpr std::string_view key = "rmsprop";
  static constexpr std::string_view summary = "Divides the gradient by its running root mean square.";

  double alpha = 0.99;
  double eps = 1e-8;
  double momentum = 0;
  bool centered = false;

  void describe(Fields& f) override {
    f.required("lr", lr, "Learning rate.", {.min = 0});
    f("alpha", alpha, "Decay rate of the mean square.", {.min = 0, .max = 1});
    f("eps", eps, "Added to the denominator.", {.min = 0});
    f("momentum", momentum, "Share of the last direction that is kept.", {.min = 0});
    f("weight_decay", weight_decay, "Weight decay, as a term of the gradient.", {.min = 0});
    f("centered", centered, "Divide by the gradient's standard deviation instead.");
  }

  std::vector<std::string_view> slots() const override {
    std::vector<std::string_view> names = {"square_avg"};
    if (centered) names.emplace_back("grad_avg");
    if (momentum > 0) names.emplace_back("momentum_buffer");
    return names;
  }

  kernels::UpdateRule rule(std::int64_t /*step*/, double rate) const override {
    return kernels::RmsPropRule{l2_decay(), rate, alpha, eps, momentum, centered};
  }
};

}  // namespace trainctl
