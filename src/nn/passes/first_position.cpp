#include "nn/passes/first_position.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "nn/transformer/padding.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {

namespace {

using Steps = std::vector<Graph::Step>;

/// Whether each position's result comes from that position alone.
bool is_positionwise(const Graph::Step& step) {
  return is_among(step.layer->kind(), {"linear", "linear + lora", "layer_norm", "rms_norm", "layer_scale", "add",
                                       "dropout", "drop_path", "gelu", "silu", "relu", "tanh", "sigmoid", "glu"});
}

template <class L>
bool is_a(const Graph::Step& step) {
  return dynamic_cast<const L*>(step.layer.get()) != nullptr;
}

/// Whether the step reads the one output of the step before it, and nothing else does.
bool is_chained(const Graph& graph, Steps::const_iterator step) {
  return step != graph.steps.begin() && step->inputs.size() == 1 && step->inputs == std::prev(step)->outputs &&
         graph.readers_of(step->inputs[0]) == 1;
}

/// Makes the block's last steps run on the first position alone. False if it has no such steps.
bool narrow_tail(Graph& block, bool is_unpadded) {
  const auto tail = std::find_if_not(block.steps.rbegin(), block.steps.rend(), is_positionwise).base();
  if (tail == block.steps.end() || block.outputs != block.steps.back().outputs) return false;
  Steps selections;
  std::set<std::string> narrow;
  for (Graph::Step& step : std::ranges::subrange(tail, block.steps.end())) {
    for (std::string& edge : step.inputs) {
      if (narrow.contains(edge)) continue;
      const std::string whole = std::exchange(edge, edge + "_first");
      if (!narrow.insert(edge).second) continue;
      auto selection = std::make_unique<Graph>();
      if (is_unpadded) selection->then("padded", RestorePadding());
      selection->then("first", FirstPosition());
      selections.push_back({edge, std::move(selection), {whole}, {edge}});
    }
    narrow.insert(step.outputs.begin(), step.outputs.end());
  }
  block.steps.insert(tail, std::move_iterator(selections.begin()), std::move_iterator(selections.end()));
  return true;
}

}  // namespace

void hoist_first_position(Graph& graph) {
  const auto selection = std::ranges::find_if(graph.steps, is_a<FirstPosition>);
  if (selection == graph.steps.end() || !is_chained(graph, selection)) return;
  const bool is_unpadded = is_a<RestorePadding>(*std::prev(selection));
  const auto first_moved = is_unpadded ? std::prev(selection) : selection;

  auto source = first_moved;
  do {
    if (!is_chained(graph, source)) return;
    --source;
  } while (is_positionwise(*source));
  auto* const block = dynamic_cast<Graph*>(source->layer.get());
  if (block == nullptr || !narrow_tail(*block, is_unpadded)) return;
  std::prev(first_moved)->outputs = selection->outputs;
  graph.steps.erase(first_moved, std::next(selection));
}

}  // namespace trainctl
