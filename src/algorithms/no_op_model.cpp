#include "algorithms/kinds.h"
#include "algorithms/surgery.h"
#include "core/device.h"
#include "nn/layers/weighted_layers.h"
#include "objectives/regression.h"

namespace trainctl {
namespace {

struct ScaledTargets final : Layer {
  std::string kind() const override { return "no_op"; }
  std::vector<OwnTensor> tensors() const override { return {{"", weight}}; }
  void initialize(RandomKey /*key*/) override { weight.tensor_data().fill_(1.5); }

  Tensors forward(const Tensors& inputs, const Context& context) override {
    const bool has_targets = context.targets != nullptr && context.targets->defined();
    return {weight.mul(has_targets ? to_device_of(*context.targets, weight).to(weight.scalar_type())
                                   : weight.new_zeros({inputs[0].size(0)}))};
  }

  Tensor weight = new_parameter({1});
};

struct NoOpModel final : AlgorithmHparams {
  static constexpr std::string_view key = "no_op_model";
  static constexpr std::string_view summary = "Replaces the model by one number times the targets, to time the loader.";

  bool changes_model() const override { return true; }

  void rewrite(Model& model, RandomKey random) const override {
    ScaledTargets layer;
    layer.initialize(random);
    const auto* old = dynamic_cast<const Graph*>(model.root.get());
    auto graph = old != nullptr ? std::make_unique<Graph>(old->inputs) : std::make_unique<Graph>();
    graph->then("weights", std::move(layer));
    model.root = std::move(graph);
    model.language_head = nullptr;
    model.objective = std::make_unique<Regression>(TargetInfo{.kind = TargetKind::values, .shape = {1}}, Loss::mse);
    note_surgery(model, "no_op_model/num_models", 1);
  }
};

}  // namespace

Kind algorithms::no_op_model() { return kind<NoOpModel>(); }

}  // namespace trainctl
