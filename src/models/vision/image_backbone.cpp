#include "models/vision/image_backbone.h"

#include <algorithm>
#include <span>

#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {

namespace {

/// Makes these edges, which are in the order of the steps, the graph's outputs. It drops the steps after the last.
void output_edges(Graph& graph, std::span<const std::string> edges) {
  std::vector<std::string> outputs;
  auto step = graph.steps.begin();
  for (; !edges.empty(); ++step) {
    std::vector<std::string> inner;
    for (; !edges.empty() && edges[0].starts_with(step->name + '.'); edges = edges.subspan(1)) {
      inner.push_back(edges[0].substr(step->name.size() + 1));
    }
    if (!inner.empty()) {
      auto& nested = static_cast<Graph&>(*step->layer);
      step->outputs.clear();
      for (const std::string& edge : inner) step->outputs.push_back(cat(step->name, '_', replace_all(edge, ".", "_")));
      outputs.insert(outputs.end(), step->outputs.begin(), step->outputs.end());
      // Later steps still read its usual output.
      if (!edges.empty()) {
        inner.push_back(nested.outputs[0]);
        step->outputs.push_back(step->name);
      }
      output_edges(nested, inner);
    }
    for (; !edges.empty() && edges[0] == step->name; edges = edges.subspan(1)) outputs.push_back(step->name);
  }
  graph.steps.erase(step, graph.steps.end());
  graph.outputs = std::move(outputs);
}

}  // namespace

void ImageBackbone::note_stage(std::string edge, std::int64_t channels, std::int64_t stride) {
  const std::int64_t total = features.back().stride * stride;
  if (stride == 1) features.pop_back();
  features.push_back({.edge = std::move(edge), .channels = channels, .stride = total});
}

ImageBackbone with_features_as_outputs(ImageBackbone backbone) {
  std::vector<std::string> edges(backbone.features.size());
  std::ranges::transform(backbone.features, edges.begin(), &FeatureMap::edge);
  output_edges(backbone.graph, edges);
  for (std::size_t i = 0; i < edges.size(); ++i) backbone.features[i].edge = backbone.graph.outputs[i];
  return backbone;
}

std::int64_t rounded_channels(double channels, double least_share) {
  const std::int64_t nearest = std::max<std::int64_t>(static_cast<std::int64_t>(channels + 4) / 8 * 8, 8);
  return static_cast<double>(nearest) < least_share * channels ? nearest + 8 : nearest;
}

LayerPtr PooledHead::pooling() const {
  if (!pools_by_maximum) return std::make_unique<AdaptiveAvgPool2d>(1);
  return std::make_unique<Function>("adaptive_max_pool", "nn.AdaptiveMaxPool2d(1)",
                                    [](const Tensors& x) { return x[0].amax({2, 3}, true); });
}

Graph with_head(ImageBackbone backbone, const PooledHead& head) {
  Graph net = std::move(backbone.graph);
  net.then("pool", head.pooling());
  net.then("flatten", Flatten());
  if (head.dropout > 0) net.then("dropout", Dropout(head.dropout));
  net.then(head.name, Linear(backbone.features.back().channels, head.outputs));
  return net;
}

}  // namespace trainctl
