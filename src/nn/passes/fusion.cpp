#include "nn/passes/fusion.h"

#include <algorithm>

#include "nn/graph.h"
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

bool is_finished(const BatchNorm& norm) { return norm.relu || norm.adds_residual; }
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

void fuse_relu(Graph& graph, Graph::Step& relu) {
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
  }
  std::erase_if(graph->steps, [](const Graph::Step& step) { return step.layer == nullptr; });
}

}  // namespace trainctl
