#include "nn/passes/fusion.h"

#include <algorithm>

#include "nn/graph.h"
#include "nn/layers/norm_activation_layer.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"
#include "nn/passes/first_position.h"

namespace trainctl {
namespace {

/// The step that writes `edge`, if it is an L and nothing else reads that edge.
template <class L>
Graph::Step* sole_source(Graph& graph, const std::string& edge) {
  const auto step = std::ranges::find(graph.steps, std::vector{edge}, &Graph::Step::outputs);
  const bool fits =
      step != graph.steps.end() && graph.readers_of(edge) == 1 && dynamic_cast<L*>(step->layer.get()) != nullptr;
  return fits ? &*step : nullptr;
}

/// Moves `source` into the place of `reader`, whose work it has taken over. By then all its inputs are written.
void take_place_of(Graph::Step& reader, Graph::Step& source) {
  source.outputs = reader.outputs;
  reader = std::exchange(source, {});
}

bool is_activated(const BatchNorm& norm) { return norm.activation != kernels::NormActivation::none; }

bool is_finished(const BatchNorm& norm) { return is_activated(norm) || norm.adds_residual; }
bool is_finished(const Dropout& dropout) { return dropout.adds_residual; }

template <class L>
bool fuse_addition(Graph& graph, Graph::Step& addition) {
  for (std::size_t side = 0; side < 2; ++side) {
    Graph::Step* source = sole_source<L>(graph, addition.inputs[side]);
    if (source == nullptr || is_finished(static_cast<L&>(*source->layer))) continue;
    static_cast<L&>(*source->layer).adds_residual = true;
    source->inputs.push_back(addition.inputs[1 - side]);
    take_place_of(addition, *source);
    return true;
  }
  return false;
}

bool fuse_into_norm(Graph& graph, Graph::Step& step, kernels::NormActivation activation) {
  Graph::Step* source = sole_source<BatchNorm>(graph, step.inputs[0]);
  if (source == nullptr || is_activated(static_cast<BatchNorm&>(*source->layer))) return false;
  static_cast<BatchNorm&>(*source->layer).activation = activation;
  take_place_of(step, *source);
  return true;
}

void fuse_relu(Graph& graph, Graph::Step& relu) {
  if (fuse_into_norm(graph, relu, kernels::NormActivation::relu)) return;
  if (Graph::Step* source = sole_source<ReluFusableLayer>(graph, relu.inputs[0])) {
    static_cast<ReluFusableLayer&>(*source->layer).relu = true;
    take_place_of(relu, *source);
  }
}

}  // namespace

void fuse_layers(Layer& root) {
  auto* graph = dynamic_cast<Graph*>(&root);
  if (graph != nullptr) hoist_first_position(*graph);
  for (const Child& child : root.children()) fuse_layers(*child.layer);
  if (graph == nullptr) return;
  for (Graph::Step& step : graph->steps) {
    if (dynamic_cast<Add*>(step.layer.get()) != nullptr && !fuse_addition<BatchNorm>(*graph, step)) {
      fuse_addition<Dropout>(*graph, step);
    }
    if (dynamic_cast<Relu*>(step.layer.get()) != nullptr) fuse_relu(*graph, step);
    if (const auto* layer = dynamic_cast<NormActivationLayer*>(step.layer.get())) {
      fuse_into_norm(*graph, step, layer->activation);
    }
  }
  std::erase_if(graph->steps, [](const Graph::Step& step) { return step.layer == nullptr; });
}

}  // namespace trainctl
