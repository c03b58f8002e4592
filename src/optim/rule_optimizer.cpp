#include "optim/rule_optimizer.h"

#include <ATen/ops/zeros.h>

#include "base/machine.h"
#include "base/text.h"
#include "base/trace.h"
#include "kernels/update.h"

namespace trainctl {

RuleOptimizer::RuleOptimizer(const OptimizerHparams& hparams, const TensorStore& tensors,
                             const std::function<bool(const StoreEntry&)>& is_own)
    : hparams_(hparams) {
  const std::size_t slots = hparams.slots().size();
  TensorStore own = tensors;
  std::erase_if(own, std::not_fn(is_own));
  require_memory(4 * static_cast<double>(count_parameters(own)) * static_cast<double>(2 + slots),
                 "the model with its gradients and optimizer state", "make the model smaller");
  for (const StoreEntry& entry : tensors) {
    if (!entry.tensor.requires_grad()) continue;
    if (!is_own(entry)) {
      parameters_.emplace_back(entry.name);
      continue;
    }
    Parameter& parameter = parameters_.emplace_back(entry.name, entry.tensor, Tensors(), at::zeros({}, at::kLong));
    while (parameter.slots.size() < slots) {
      parameter.slots.push_back(at::zeros(entry.tensor.sizes(), entry.tensor.options()));
    }
  }
}

std::size_t RuleOptimizer::add_group(const TensorStore& members,
                                     const std::shared_ptr<const OptimizerHparams>& settings) {
  std::size_t added = 0;
  for (Parameter& parameter : parameters_) {
    if (parameter.group || std::ranges::count(members, parameter.name, &StoreEntry::name) == 0) continue;
    parameter.group = settings;
    ++added;
  }
  return added;
}

void RuleOptimizer::step(double lr, const Gradients& gradients) {
  const StepGate gate = gradients();
  const Span span(Work::optimizer, "optimizer/step");
  counted_.clear();
  std::vector<kernels::Update> updates;
  updates.reserve(parameters_.size());
  for (const Parameter& parameter : parameters_) {
    if (!parameter.weights.defined()) continue;
    const Tensor& grad = parameter.weights.grad();
    if (!grad.defined()) continue;
    const std::int64_t step = ++*counted_.emplace_back(parameter.steps_taken.data_ptr<std::int64_t>());
    const OptimizerHparams& settings = parameter.group ? *parameter.group : hparams_;
    const double rate = settings.lr == hparams_.lr ? lr : lr * settings.lr / hparams_.lr;
    updates.push_back({parameter.weights, grad.contiguous(), parameter.slots, settings.rule(step, rate)});
  }
  (is_fused ? kernels::apply_updates : kernels::plain_apply_updates)(updates, gate);
}

void RuleOptimizer::uncount_step() {
  for (std::int64_t* count : std::exchange(counted_, {})) --*count;
}

NamedTensors RuleOptimizer::state() const {
  const std::vector<std::string_view> slot_names = hparams_.slots();
  NamedTensors state;
  for (const Parameter& parameter : parameters_) {
    if (!parameter.weights.defined()) continue;
    state[parameter.name + ".step"] = parameter.steps_taken;
    for (std::size_t slot = 0; slot < slot_names.size(); ++slot) {
      state[cat(parameter.name, '.', slot_names[slot])] = parameter.slots[slot];
    }
  }
  return state;
}

}  // namespace trainctl
