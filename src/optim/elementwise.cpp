#include "optim/elementwise.h"

#include <ATen/ops/zeros.h>

#include "base/text.h"
#include "optim/group_optimizer.h"

namespace trainctl {
namespace {

class ElementwiseOptimizer final : public GroupOptimizer {
 public:
  ElementwiseOptimizer(const ElementwiseHparams& settings, const std::vector<Parameter>& parameters)
      : settings_(settings) {
    for (const Parameter& parameter : parameters) {
      Tensors slots(settings.slots().size());
      for (Tensor& slot : slots) slot = parameter.new_state();
      entries_.push_back({.parameter = parameter, .slots = slots, .steps_taken = at::zeros({}, at::kLong)});
    }
  }

  void step(double lr, OptimizerStep& step) override {
    counted_.clear();
    for (const auto& [parameter, slots, steps_taken] : entries_) {
      if (!parameter.weights.grad().defined()) continue;
      auto* count = steps_taken.data_ptr<std::int64_t>();
      ++*count;
      counted_.push_back(count);
      const Tensor grad = parameter.own_gradient().contiguous();
      step.fused.push_back({parameter.own_weights(), grad, slots, settings_.rule(*count, lr)});
    }
  }

  void uncount_step() override {
    for (std::int64_t* count : std::exchange(counted_, {})) --*count;
  }

  NamedTensors state() const override {
    const std::vector<std::string_view> slot_names = settings_.slots();
    NamedTensors state;
    for (const auto& [parameter, slots, steps_taken] : entries_) {
      state[parameter.name + ".step"] = steps_taken;
      for (std::size_t i = 0; i < slot_names.size(); ++i) state[cat(parameter.name, '.', slot_names[i])] = slots[i];
    }
    return state;
  }

 private:
  struct Entry {
    Parameter parameter;
    Tensors slots;
    Tensor steps_taken;
  };

  const ElementwiseHparams& settings_;
  std::vector<Entry> entries_;
  std::vector<std::int64_t*> counted_;  ///< The counts that the last step raised.
};

}  // namespace

std::unique_ptr<GroupOptimizer> ElementwiseHparams::build(const std::vector<Parameter>& parameters) const {
  return std::make_unique<ElementwiseOptimizer>(*this, parameters);
}

}  // namespace trainctl
