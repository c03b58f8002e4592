#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_foreach_addcdiv.h>
#include <ATen/ops/_foreach_addcmul.h>
#include <ATen/ops/_foreach_clamp_min.h>
#include <ATen/ops/_foreach_div.h>
#include <ATen/ops/_foreach_lerp.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/_foreach_norm.h>
#include <ATen/ops/_foreach_sqrt.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/_fused_sgd.h>
#include <ATen/ops/reciprocal.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>

#include <algorithm>

#include "core/snapshot.h"
#include "kernels/update.h"

namespace trainctl::kernels {
namespace {

/// Updates with equal rules, as the lists that a fused optimizer takes.
struct Lists {
  std::vector<Update> updates;
  std::vector<Tensor> weights;
  std::vector<Tensor> grads;
  std::array<std::vector<Tensor>, 3> slots;

  void add(const Update& update) {
    updates.push_back(update);
    weights.push_back(update.weights);
    grads.push_back(update.grad);
    for (std::size_t slot = 0; slot < update.slots.size(); ++slot) slots.at(slot).push_back(update.slots[slot]);
  }
};

/// The gate in the terms of PyTorch's loss scaler.
struct Unscaling {
  std::optional<Tensor> divisor;
  std::optional<Tensor> found_inf;
};

// Each returns false for a rule that no fused optimizer can follow.

bool apply(const AdamRule& rule, const Lists& lists, const Unscaling& gate) {
  if (rule.root_scale == 0 || (rule.decay.shrink != 1 && (rule.decay.l2 != 0 || rule.step_size == 0))) return false;
  // The rule has its bias corrections built in. After so many steps, the optimizer adds none of its own.
  const std::vector<Tensor> steps(lists.weights.size(), lists.weights[0].new_full({}, 1e30));
  const double lr = rule.step_size / rule.root_scale;
  const double eps = rule.eps / rule.root_scale;
  const auto& [m, v, largest_v] = lists.slots;
  if (rule.decay.shrink == 1) {
    at::_fused_adam_(lists.weights, lists.grads, m, v, largest_v, steps, lr, rule.beta1, rule.beta2, rule.decay.l2, eps,
                     !largest_v.empty(), false, gate.divisor, gate.found_inf);
  } else {
    at::_fused_adamw_(lists.weights, lists.grads, m, v, largest_v, steps, lr, rule.beta1, rule.beta2,
                      (1 - rule.decay.shrink) / lr, eps, !largest_v.empty(), false, gate.divisor, gate.found_inf);
  }
  return true;
}

bool apply(const SgdRule& rule, const Lists& lists, const Unscaling& gate) {
  if ((rule.decay.l2 != 0 && rule.decay.shrink != 1) || (rule.momentum == 0) != lists.slots[0].empty()) return false;
  if (rule.decay.shrink != 1) {
    const Tensor shrink = lists.weights[0].new_full({}, rule.decay.shrink);
    at::_foreach_mul_(lists.weights, gate.found_inf ? shrink.masked_fill(gate.found_inf->ne(0), 1) : shrink);
  }
  at::_fused_sgd_(lists.weights, lists.grads, lists.slots[0], rule.decay.l2, rule.momentum, rule.lr, 1 - rule.intake,
                  rule.nesterov, false, false, gate.divisor, gate.found_inf);
  return true;
}

/// LibTorch has no fused RMSprop, so this goes by `_foreach_` operators, as `torch.optim.RMSprop` does.
void take_step(const RmsPropRule& rule, const Lists& lists, const std::optional<Tensor>& divisor) {
  std::vector<Tensor> grads = divisor ? at::_foreach_div(lists.grads, *divisor) : lists.grads;
  if (rule.decay.l2 != 0) grads = at::_foreach_add(grads, lists.weights, rule.decay.l2);
  if (rule.decay.shrink != 1) at::_foreach_mul_(lists.weights, rule.decay.shrink);

  const std::vector<Tensor>& mean_squares = lists.slots[0];
  at::_foreach_mul_(mean_squares, rule.alpha);
  at::_foreach_addcmul_(mean_squares, grads, grads, 1 - rule.alpha);
  std::vector<Tensor> variances = mean_squares;
  if (rule.centered) {
    const std::vector<Tensor>& means = lists.slots[1];
    at::_foreach_lerp_(means, grads, 1 - rule.alpha);
    variances = at::_foreach_addcmul(mean_squares, means, means, -1);
    at::_foreach_clamp_min_(variances, 0);
  }
  const std::vector<Tensor> denominators = at::_foreach_sqrt(variances);
  at::_foreach_add_(denominators, rule.eps);

  if (rule.momentum == 0) {
    at::_foreach_addcdiv_(lists.weights, grads, denominators, -rule.lr);
    return;
  }
  const std::vector<Tensor>& velocities = lists.slots.at(rule.centered ? 2 : 1);
  at::_foreach_mul_(velocities, rule.momentum);
  at::_foreach_addcdiv_(velocities, grads, denominators);
  at::_foreach_add_(lists.weights, velocities, -rule.lr);
}

bool apply(const RmsPropRule& rule, const Lists& lists, const Unscaling& gate) {
  // Only the device knows whether the step counts, so it is taken, and then undone.
  std::vector<Snapshot> before;
  if (gate.found_inf) {
    before.emplace_back(lists.weights);
    for (const std::vector<Tensor>& slot : lists.slots) before.emplace_back(slot);
  }
  take_step(rule, lists, gate.divisor);
  if (!gate.found_inf) return true;
  const Tensor is_skipped = gate.found_inf->ne(0);
  for (const Snapshot& snapshot : before) snapshot.restore_if(is_skipped);
  return true;
}

}  // namespace

void apply_library_updates(std::span<const Update> updates, const StepGate& gate) {
  const at::NoGradGuard no_grad;
  std::vector<Lists> groups;
  for (const Update& update : updates) {
    const auto same = std::ranges::find(groups, update.rule, [](const Lists& lists) { return lists.updates[0].rule; });
    (same != groups.end() ? *same : groups.emplace_back()).add(update);
  }
  Unscaling unscaling;
  if (gate.scale.defined()) {
    unscaling.divisor = gate.scale.new_empty({}, at::kFloat);
    at::reciprocal_out(*unscaling.divisor, gate.scale);
  }
  if (gate.is_skipped.defined()) unscaling.found_inf = gate.is_skipped.to(at::kFloat);
  for (const Lists& lists : groups) {
    if (!std::visit([&](const auto& rule) { return apply(rule, lists, unscaling); }, lists.updates[0].rule)) {
      plain_apply_updates(lists.updates, gate);
    }
  }
}

Tensor library_total_norm(std::span<const Tensor> tensors) {
  return at::stack(at::_foreach_norm(at::TensorList(tensors.data(), tensors.size()))).to(at::kDouble).norm();
}

}  // namespace trainctl::kernels
