#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/scalar_tensor.h>

#include <cmath>

#include "core/snapshot.h"
#include "kernels/update.h"

namespace trainctl::kernels {
namespace {

Tensor step_of(const SgdRule& rule, const Tensor& g, const Tensors& slots) {
  if (slots.empty()) return rule.lr * g;
  const Tensor& buffer = slots[0].mul_(rule.momentum).add_(g, rule.intake);
  return rule.lr * (rule.nesterov ? g + rule.momentum * buffer : buffer);
}

Tensor step_of(const AdamRule& rule, const Tensor& g, const Tensors& slots) {
  const Tensor& m = slots[0].lerp_(g, 1 - rule.beta1);
  Tensor v = slots[1].mul_(rule.beta2).addcmul_(g, g, 1 - rule.beta2);
  if (slots.size() > 2) v = slots[2].copy_(slots[2].maximum(v));
  return rule.step_size * m / (rule.root_scale * v.sqrt() + rule.eps);
}

Tensor step_of(const RmsPropRule& rule, const Tensor& g, const Tensors& slots) {
  Tensor variance = slots[0].mul_(rule.alpha).addcmul_(g, g, 1 - rule.alpha);
  if (rule.centered) variance = (variance - slots[1].lerp_(g, 1 - rule.alpha).square()).clamp_min(0);
  const Tensor direction = g / (variance.sqrt() + rule.eps);
  return rule.lr * (rule.momentum > 0 ? slots.back().mul_(rule.momentum).add_(direction) : direction);
}

}  // namespace

void plain_apply_updates(std::span<const Update> updates, const StepGate& gate) {
  const at::NoGradGuard no_grad;
  for (const Update& update : updates) {
    // Only the device knows whether the step counts, so it is taken, and then undone.
    std::optional<Snapshot> before;
    if (gate.is_skipped.defined()) {
      std::vector<Tensor> changed(update.slots.begin(), update.slots.end());
      changed.push_back(update.weights);
      before.emplace(changed);
    }
    const Tensor grad = gate.scale.defined() ? update.grad.mul(gate.scale) : update.grad;
    const auto apply = [&](const auto& rule) {
      const Tensor step = step_of(rule, grad + rule.decay.l2 * update.weights, update.slots);
      update.weights.mul_(rule.decay.shrink).sub_(step);
    };
    std::visit(apply, update.rule);
    if (before) before->restore_if(gate.is_skipped);
  }
}

Tensor plain_total_norm(std::span<const Tensor> tensors) {
  Tensor total = at::scalar_tensor(0, at::kDouble);
  for (const Tensor& tensor : tensors) total = total + tensor.to(at::kDouble).square().sum();
  return total.sqrt();
}

}  // namespace trainctl::kernels
