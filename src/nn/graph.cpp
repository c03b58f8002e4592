#include "nn/graph.h"

#include <ATen/core/grad_mode.h>

#include <algorithm>

#include "base/text.h"
#include "base/trace.h"
#include "core/autocast.h"
#include "core/model.h"
#include "nn/logit_chunks.h"
#include "nn/recompute.h"

namespace trainctl {
namespace {

/// The live edges of one run. Recent ones are the likeliest to be read, so the search goes backwards.
class EdgeValues {
 public:
  void write(const std::vector<std::string>& names, Tensors values) {
    if (names.size() != values.size()) {
      throw std::logic_error(cat(values.size(), " tensors came for the edges ", join(names, ", ")));
    }
    for (std::size_t i = 0; i < names.size(); ++i) edges_.push_back({&names[i], std::move(values[i])});
  }

  Tensors read(const std::vector<std::string>& names) const {
    Tensors values;
    for (const std::string& name : names) values.push_back(edges_[position_of(name)].value);
    return values;
  }

  /// The edge in another type. All who ask share one copy, which goes when the edge does.
  Tensor read_as(const std::string& name, at::ScalarType type) {
    Edge& edge = edges_[position_of(name)];
    if (edge.value.scalar_type() != at::kFloat) return edge.value;
    if (!edge.lowered.defined()) edge.lowered = edge.value.to(type);
    return edge.lowered;
  }

  /// Lets go of the edges among `names` that nothing from `next` on reads, so that their memory is used again.
  void release(const std::vector<std::string>& names, const Graph& graph, std::size_t next) {
    for (const std::string& name : names) {
      const auto reads = [&](const Graph::Step& step) { return std::ranges::count(step.inputs, name) > 0; };
      if (std::ranges::count(graph.outputs, name) > 0 ||
          std::ranges::any_of(std::span(graph.steps).subspan(next), reads)) {
        continue;
      }
      std::erase_if(edges_, [&](const auto& edge) { return *edge.name == name; });
    }
  }

 private:
  struct Edge {
    const std::string* name;
    Tensor value;
    Tensor lowered;
  };

  std::size_t position_of(const std::string& name) const {
    for (std::size_t position = edges_.size(); position-- > 0;) {
      if (*edges_[position].name == name) return position;
    }
    throw std::logic_error("no layer has written the edge " + name);
  }

  std::vector<Edge> edges_;
};

}  // namespace

std::size_t Graph::readers_of(const std::string& edge) const {
  auto count = std::ranges::count(outputs, edge);
  for (const Step& step : steps) count += std::ranges::count(step.inputs, edge);
  return static_cast<std::size_t>(count);
}

Tensors Graph::forward(const Tensors& given, const Context& context) {
  if (context.skipped == this) return given;
  if (vocabulary > 0 && context.reducer != nullptr) return {reduce_in_chunks(*this, given[0], context)};
  if (!recomputes || !at::GradMode::is_enabled()) return run(given, context);
  const auto pass = [this](const Tensor& input, const Context& own) { return run({input}, own)[0]; };
  return {recomputed(pass, given[0], tensors_of(gather_tensors(*this)), context)};
}

Tensors Graph::run(const Tensors& given, const Context& context) {
  EdgeValues edges;
  edges.write(inputs, given);
  const std::optional<at::ScalarType> product_type = Autocast::gpu_matmul_type(context.device);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const Step& step = steps[i];
    Context own = context;
    own.key = context.key.with(step.name);
    const Span span(Work::layer, step.name, is_tracing() ? step.layer->kind() : "");
    const bool lowers = product_type && step.layer->multiplies_input();
    Tensors results = step.layer->forward(
        lowers ? Tensors{edges.read_as(step.inputs[0], *product_type)} : edges.read(step.inputs), own);
    if (context.observer != nullptr) context.observer->saw(*step.layer, results);
    edges.release(step.inputs, *this, i + 1);
    edges.write(step.outputs, std::move(results));
  }
  return edges.read(outputs);
}

std::vector<Child> Graph::children() const {
  std::vector<Child> layers;
  layers.reserve(steps.size());
  for (const Step& step : steps) layers.push_back({step.name, step.layer.get()});
  return layers;
}

}  // namespace trainctl
