#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/layer.h"

namespace trainctl {

/// Layers joined by named edges, run in order. It is the only container: a sequence and a residual block are graphs.
class Graph final : public Layer {
 public:
  struct Step {
    std::string name;
    LayerPtr layer;
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
  };

  explicit Graph(std::vector<std::string> input_edges = {"input"}) : inputs(std::move(input_edges)), outputs(inputs) {}

  /// Appends a layer that reads `from`. Its output edge has its name, and becomes the graph's output.
  template <class L>
  Graph& add(const std::string& name, L layer, std::vector<std::string> from) {
    if constexpr (std::is_same_v<L, LayerPtr>) {
      steps.push_back({name, std::move(layer), std::move(from), {name}});
    } else {
      steps.push_back({name, std::make_unique<L>(std::move(layer)), std::move(from), {name}});
    }
    outputs = {name};
    return *this;
  }

  /// Appends a layer that reads the graph's output so far.
  template <class L>
  Graph& then(const std::string& name, L layer) {
    return add(name, std::move(layer), outputs);
  }

  /// Puts a layer between the graph's one input and all its steps.
  void prepend(const std::string& name, LayerPtr layer) {
    steps.insert(steps.begin(), {name, std::move(layer), {name}, inputs});
    inputs = {name};
  }

  /// The same under the next number, as in PyTorch's Sequential.
  template <class L>
  Graph& then(L layer) {
    return then(std::to_string(steps.size()), std::move(layer));
  }

  /// How many steps read the edge, counting the graph's own outputs.
  std::size_t readers_of(const std::string& edge) const;

  std::string kind() const override { return "graph"; }
  Tensors forward(const Tensors& given, const Context& context) override;
  std::vector<Child> children() const override;

  // Public, because surgery, fusion and pipeline cuts rewrite them.
  std::vector<std::string> inputs;
  std::vector<Step> steps;
  std::vector<std::string> outputs;

  /// Gradient checkpointing: training keeps only the input, and runs the steps again during backward. That takes one
  /// input, one output, and steps that change no tensor.
  bool recomputes = false;
  /// For a language head: how many logits it makes of a row. Under a `LogitReducer` it takes the rows in chunks.
  std::int64_t vocabulary = 0;

  /// Whether it must run as a whole, so that nothing may be put between its steps.
  bool is_indivisible() const { return recomputes || vocabulary > 0; }

  /// Runs the steps once, on all of the input.
  Tensors run(const Tensors& given, const Context& context);
};

inline Graph recomputed_if(bool recomputes, Graph graph) {
  graph.recomputes = recomputes;
  return graph;
}

}  // namespace trainctl
