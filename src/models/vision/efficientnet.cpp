#include "models/vision/efficientnet.h"

#include "models/vision/mobile_network.h"
#include "nn/graph.h"
#include "nn/layers/activation.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {
namespace {

struct Stage {
  int repeats;
  std::int64_t kernel;
  std::int64_t stride;
  std::int64_t expansion;
  std::int64_t outputs;
};
constexpr std::array<Stage, 7> stages = {{{1, 3, 1, 1, 16},
                                          {2, 3, 2, 6, 24},
                                          {2, 5, 2, 6, 40},
                                          {3, 3, 2, 6, 80},
                                          {3, 5, 1, 6, 112},
                                          {4, 5, 2, 6, 192},
                                          {1, 3, 1, 6, 320}}};
constexpr double all_blocks = 16;

LayerPtr silu() { return activation_layer(Activation::silu); }

Conv2d pointwise(std::int64_t inputs, std::int64_t outputs) { return {inputs, outputs, {.kernel = 1, .bias = false}}; }

Graph block(const Stage& stage, std::int64_t inputs, std::int64_t stride, double drop_rate) {
  const std::int64_t wide = inputs * stage.expansion;
  const bool expands = stage.expansion > 1;
  const int next = expands ? 2 : 1;
  Graph graph;
  if (expands) graph.then("conv1x1_expand", pointwise(inputs, wide)).then("bn1", BatchNorm(wide)).then("act1", silu());
  graph.then(
      "conv_depthwise",
      make_convolution(
          2, wide, wide,
          {.kernel = stage.kernel, .stride = stride, .padding = stage.kernel / 2, .bias = false, .groups = wide}));
  graph.then(cat("bn", next), BatchNorm(wide))
      .then(cat("act", next), silu())
      .then("se", squeeze_and_excite(wide, inputs / 4, silu(), activation_layer(Activation::sigmoid)));
  graph.then(expands ? "conv1x1_contract" : "conv_pointwise", pointwise(wide, stage.outputs))
      .then(cat("bn", next + 1), BatchNorm(stage.outputs));
  if (!expands) graph.then("act2", silu());
  if (inputs != stage.outputs || stride != 1) return graph;
  if (drop_rate > 0) graph.then("drop_connect", DropPath(drop_rate));
  graph.add("add", Add(), {graph.outputs[0], "input"});
  return graph;
}

ImageBackbone efficientnet_backbone(std::int64_t image_channels, double drop_connect_rate) {
  std::int64_t channels = 32;
  ImageBackbone backbone{.graph = Graph(), .features = {{.edge = "act1", .channels = channels, .stride = 2}}};
  Graph& net = backbone.graph;
  net.then("conv_stem", Conv2d(image_channels, channels, {.stride = 2, .padding = 1, .bias = false}))
      .then("bn1", BatchNorm(channels))
      .then("act1", silu());
  Graph blocks;
  for (const Stage& stage : stages) {
    for (int repeat = 0; repeat < stage.repeats; ++repeat) {
      const double drop_rate = drop_connect_rate * static_cast<double>(blocks.steps.size()) / all_blocks;
      blocks.then(block(stage, std::exchange(channels, stage.outputs), repeat == 0 ? stage.stride : 1, drop_rate));
    }
    backbone.note_stage("blocks." + blocks.outputs[0], channels, stage.stride);
  }
  net.then("blocks", std::move(blocks))
      .then("conv_head", pointwise(channels, 1280))
      .then("bn2", BatchNorm(1280))
      .then("act2", silu());
  backbone.note_stage("act2", 1280, 1);
  return backbone;
}

}  // namespace

GraphModel::Network EfficientNetB0::network(const DataInfo& data, std::int64_t outputs) const {
  ImageBackbone backbone = efficientnet_backbone(image_channels(data, key, 1), drop_connect_rate);
  const PooledHead head{.name = "classifier", .outputs = outputs, .dropout = 0.2};
  return {std::make_unique<Graph>(with_head(std::move(backbone), head)), {outputs}};
}

void EfficientNetB0::initialize(Graph& graph, RandomKey random) const { initialize_mobile_network(graph, random); }

}  // namespace trainctl
