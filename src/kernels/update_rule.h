#pragma once

#include <variant>

namespace trainctl::kernels {

/// What every rule has. With p the weights, the gradient g becomes g + l2 p, and p becomes shrink p less the rule's
/// step.
struct Decay {
  double l2 = 0;
  double shrink = 1;

  bool operator==(const Decay&) const = default;
};

/// Slots: momentum buffer b, if any. b = momentum b + intake g. The step is lr times g, b, or g + momentum b.
struct SgdRule {
  Decay decay;
  double lr = 0;
  double momentum = 0;
  double intake = 1;
  bool nesterov = false;

  bool operator==(const SgdRule&) const = default;
};

/// Slots: m, v and, for AMSGrad, the largest v. The step is step_size m / (root_scale sqrt(v) + eps).
struct AdamRule {
  Decay decay;
  double beta1 = 0;
  double beta2 = 0;
  double step_size = 0;
  double root_scale = 1;
  double eps = 0;

  bool operator==(const AdamRule&) const = default;
};

/// Slots: mean square, then mean gradient if centred, then momentum buffer if any.
struct RmsPropRule {
  Decay decay;
  double lr = 0;
  double alpha = 0;
  double eps = 0;
  double momentum = 0;
  bool centered = false;

  bool operator==(const RmsPropRule&) const = default;
};

/// One step of an elementwise optimizer, reduced to coefficients.
using UpdateRule = std::variant<SgdRule, AdamRule, RmsPropRule>;

}  // namespace trainctl::kernels
