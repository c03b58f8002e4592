#include "parallel/model_cuts.h"

#include <ATen/core/grad_mode.h>

#include <map>

#include "base/text.h"
#include "core/model.h"
#include "nn/graph_cuts.h"

namespace trainctl {

namespace {

using Names = std::vector<std::string>;

/// Appends the steps to `flat`, and returns what the graph's outputs are called there.
Names inline_into(Graph& flat, Graph& graph, const std::string& prefix, const Names& inputs) {
  std::map<std::string, std::string> outer;
  for (std::size_t i = 0; i < inputs.size(); ++i) outer[graph.inputs[i]] = inputs[i];
  const auto renamed = [&](Names edges) {
    for (std::string& edge : edges) edge = outer.at(edge);
    return edges;
  };
  for (Graph::Step& step : graph.steps) {
    Names outputs;
    if (auto* inner = dynamic_cast<Graph*>(step.layer.get()); inner != nullptr && !inner->is_indivisible()) {
      outputs = inline_into(flat, *inner, prefix + step.name + '.', renamed(step.inputs));
    } else {
      for (const std::string& edge : step.outputs) outputs.push_back(cat(edge, '@', flat.steps.size()));
      flat.steps.push_back({prefix + step.name, std::move(step.layer), renamed(step.inputs), outputs});
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) outer[step.outputs[i]] = outputs[i];
  }
  return renamed(graph.outputs);
}

struct CostMeter final : LayerObserver {
  void saw(const Layer& layer, const Tensors& outputs) override {
    constexpr double cost_of_an_element = 20;  // Memory is slower than arithmetic.
    const Tensor& output = outputs[0];
    double cost = cost_of_an_element * static_cast<double>(output.numel());
    for (const OwnTensor& own : layer.tensors()) {
      const Tensor& weight = own.tensor;
      if (!weight.defined() || weight.dim() < 2) continue;
      const bool multiplies = layer.kind() != "embedding" && layer.kind() != "positions";
      const std::int64_t uses = output.numel() / output.size(weight.dim() > 2 ? 1 : -1);
      cost += static_cast<double>(weight.numel()) * (multiplies ? static_cast<double>(uses) : 0.1);
    }
    inside += cost;
    if (&layer == flat.steps[costs.size()].layer.get()) costs.push_back(std::exchange(inside, 0));
  }

  explicit CostMeter(const Graph& measured) : flat(measured) {}

  const Graph& flat;
  std::vector<double> costs;
  double inside = 0;  ///< So far, in a step that has layers of its own.
};

}  // namespace

Graph flattened(Graph graph) {
  Graph flat(graph.inputs);
  flat.outputs = inline_into(flat, graph, "", graph.inputs);
  return flat;
}

std::vector<double> step_costs(Graph& flat, const Batch& sample) {
  const at::NoGradGuard no_grad;
  const ZeroWeights zeros(tensors_of(gather_tensors(flat)));
  CostMeter meter(flat);
  Context context = Model().context_for(sample, Mode::eval);
  context.observer = &meter;
  flat.forward(sample.inputs, context);
  return meter.costs;
}

std::vector<Graph> cut_graph(Graph flat, const std::vector<std::size_t>& starts) {
  std::vector<Graph> parts;
  for (const std::size_t start : starts) {
    const Names inputs = parts.empty() ? flat.inputs : edges_across(flat, start);
    if (!parts.empty()) parts.back().outputs = inputs;
    parts.emplace_back(inputs).outputs = flat.outputs;
  }
  for (std::size_t i = 0, part = 0; i < flat.steps.size(); ++i) {
    if (part + 1 < starts.size() && i == starts[part + 1]) ++part;
    parts[part].steps.push_back(std::move(flat.steps[i]));
  }
  return parts;
}

}  // namespace trainctl
