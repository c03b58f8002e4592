#include "objectives/target_units.h"

#include <cmath>

namespace trainctl {

Tensor learnt_values(const Tensor& targets, const TargetInfo& target) {
  if (target.transform == TargetTransform::identity) return targets;
  const Tensor exact = targets.to(at::kDouble);
  const Tensor transformed = target.transform == TargetTransform::log ? exact.log() : exact.log1p();
  return transformed.sub(target.mean).div(target.stddev).to(at::kFloat);
}

Tensor in_own_units(const Tensor& values, const TargetInfo& target) {
  Tensor scaled = values.to(at::kDouble).mul(target.stddev).add(target.mean);
  if (target.transform == TargetTransform::identity) return scaled;
  return target.transform == TargetTransform::log ? scaled.exp() : scaled.expm1();
}

Tensor in_units_of_batch(const Tensor& values, const TargetInfo& target) {
  return target.transform == TargetTransform::identity ? values : in_own_units(values, target);
}

double scale_of_batch(const TargetInfo& target) {
  return target.transform == TargetTransform::identity ? target.stddev : 1;
}

int digits_for(const TargetInfo& target) { return std::abs(target.mean) > 100 * target.stddev ? 15 : 9; }

}  // namespace trainctl
