#include "models/vision/convnext_network.h"

#include <numeric>

#include "kernels/random_fill.h"
#include "nn/layers/activation.h"
#include "nn/layers/image_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {
namespace {

constexpr double convnext_eps = 1e-6;

Graph convnext_stem(const ConvnextSpec& spec, std::int64_t channels) {
  Graph stem;
  if (spec.stem == ConvnextStem::patch) {
    stem.then(Conv2d(channels, spec.width, {.kernel = 4, .stride = 4}));
  } else {
    const std::int64_t middle =
        spec.stem == ConvnextStem::overlap ? spec.width : rounded_channels(0.5 * static_cast<double>(spec.width));
    stem.then(Conv2d(channels, middle, {.stride = 2, .padding = 1}));
    stem.then(Conv2d(middle, spec.width, {.stride = 2, .padding = 1}));
  }
  stem.then(LayerNorm2d(spec.width, convnext_eps));
  return stem;
}

Graph convnext_mlp(const ConvnextSpec& spec, std::int64_t width) {
  const auto dense = [&](std::int64_t inputs, std::int64_t outputs) -> LayerPtr {
    if (spec.has_conv_mlp) return make_convolution(2, inputs, outputs, {.kernel = 1});
    return std::make_unique<Linear>(inputs, outputs);
  };
  Graph mlp;
  mlp.then("fc1", dense(width, 4 * width)).then("act", activation_layer(Activation::gelu));
  if (spec.is_v2) mlp.then("grn", GlobalResponseNorm(4 * width, !spec.has_conv_mlp));
  mlp.then("fc2", dense(4 * width, width));
  return mlp;
}

Graph convnext_block(const ConvnextSpec& spec, std::int64_t width, double drop_path) {
  Graph graph;
  graph.then("conv_dw", make_convolution(2, width, width, {.kernel = 7, .padding = 3, .groups = width}));
  if (spec.has_conv_mlp) {
    graph.then("norm", LayerNorm2d(width, convnext_eps)).then("mlp", convnext_mlp(spec, width));
  } else {
    graph.then("to_last", channels_to_last())
        .then("norm", LayerNorm(width, convnext_eps))
        .then("mlp", convnext_mlp(spec, width))
        .then("to_first", channels_to_first());
  }
  if (!spec.is_v2) graph.then("gamma", LayerScale(width, 1e-6));
  if (drop_path > 0) graph.then("drop_path", DropPath(drop_path));
  graph.add("add", Add(), {graph.outputs[0], "input"});
  return graph;
}

}  // namespace

ImageBackbone convnext_backbone(const ConvnextSpec& spec, std::int64_t channels) {
  const auto last_block = static_cast<double>(std::reduce(spec.depths.begin(), spec.depths.end()) - 1);
  double number = 0;
  ImageBackbone backbone;
  Graph stages;
  for (std::size_t index = 0; index < spec.depths.size(); ++index) {
    const std::int64_t width = spec.width << index;
    Graph stage;
    if (index > 0) {
      Graph downsample;
      downsample.then(LayerNorm2d(width / 2, convnext_eps)).then(Conv2d(width / 2, width, {.kernel = 2, .stride = 2}));
      stage.then("downsample", std::move(downsample));
    }
    Graph blocks;
    while (std::ssize(blocks.steps) < spec.depths.at(index)) {
      blocks.then(convnext_block(spec, width, spec.drop_path * number++ / last_block));
    }
    stage.then("blocks", std::move(blocks));
    stages.then(std::move(stage));
    backbone.features.push_back({.edge = cat("stages.", index), .channels = width, .stride = std::int64_t{4} << index});
  }
  backbone.graph.then("stem", convnext_stem(spec, channels)).then("stages", std::move(stages));
  return backbone;
}

Graph with_convnext_head(ImageBackbone backbone, const PooledHead& head) {
  const std::int64_t width = backbone.features.back().channels;
  Graph layers;
  layers.then("global_pool", head.pooling()).then("flatten", Flatten()).then("norm", LayerNorm(width, convnext_eps));
  if (head.dropout > 0) layers.then("drop", Dropout(head.dropout));
  layers.then("fc", Linear(width, head.outputs));
  backbone.graph.then("head", std::move(layers));
  return std::move(backbone.graph);
}

void initialize_convnext(Graph& graph, RandomKey key) {
  for (const auto& [path, layer] : all_layers(graph)) {
    const auto* affine = dynamic_cast<AffineLayer*>(layer);
    if (affine == nullptr) continue;
    kernels::fill_normal(affine->weight, key.with(path), 0.02);
    affine->bias.tensor_data().zero_();
  }
}

}  // namespace trainctl
