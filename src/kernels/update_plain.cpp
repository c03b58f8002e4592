#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>

#include <cmath>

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

void plain_apply_updates(std::span<const Update> updates, double grad_scale) {
  const at::NoGradGuard no_grad;
  for (const Update& update : updates) {
    const auto apply = [&](const auto& rule) {
      const Tensor step = step_of(rule, grad_scale * update.grad + rule.decay.l2 * update.weights, update.slots);
      update.weights.mul_(rule.decay.shrink).sub_(step);
    };
    std::visit(apply, update.rule);
  }
}

double plain_total_norm(std::span<const Tensor> tensors) {
  Tensor total;
  for (const Tensor& tensor : tensors) {
    const Tensor squares = tensor.to(at::kDouble).square().sum();
    total = total.defined() ? total + squares : squares;
  }
  return total.defined() ? std::sqrt(total.item<double>()) : 0;
}

}  // namespace trainctl::kernels
