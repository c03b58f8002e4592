#include "models/vision/mobile_network.h"

#include <cmath>

#include "kernels/random_fill.h"
#include "nn/layers/activation.h"
#include "nn/layers/image_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {
namespace {

LayerPtr mobile_activation(MobileActivation activation) {
  switch (activation) {
    case MobileActivation::relu6: return relu6_layer();
    case MobileActivation::silu: return activation_layer(Activation::silu);
    case MobileActivation::hard_swish: return hardswish_layer();
    case MobileActivation::relu: break;
  }
  return activation_layer(Activation::relu);
}

/// Appends layers to a graph, and keeps count of its channels and norms.
class MobileChain {
 public:
  MobileChain(const MobileSpec& spec, std::int64_t channels, MobileActivation activation)
      : spec_(spec), channels_(channels), activation_(activation) {}

  /// A convolution and its batch norm.
  MobileChain& convolve(const std::string& name, std::int64_t outputs, Conv2dOptions options) {
    const bool pads_apart = spec_.has_same_padding && options.stride > 1;
    if (pads_apart) graph.then(name + "_pad", same_padding(options.kernel, options.stride));
    options.padding = pads_apart ? 0 : options.kernel / 2;
    options.bias = false;
    graph.then(name, make_convolution(2, channels_, outputs, options));
    graph.then(cat("bn", ++norms_), BatchNorm(outputs, spec_.norm_momentum, spec_.norm_eps));
    channels_ = outputs;
    return *this;
  }

  void activate() { graph.then(cat("act", norms_), mobile_activation(activation_)); }

  void excite(std::int64_t block_inputs) {
    if (spec_.is_mobilenet) {
      const std::int64_t narrow = rounded_channels(static_cast<double>(channels_) / 4);
      graph.then("se", squeeze_and_excite(channels_, narrow, activation_layer(Activation::relu), hardsigmoid_layer()));
    } else {
      graph.then("se", squeeze_and_excite(channels_, block_inputs / 4, mobile_activation(activation_),
                                          activation_layer(Activation::sigmoid)));
    }
  }

  Graph graph;

 private:
  const MobileSpec& spec_;
  std::int64_t channels_;
  MobileActivation activation_;
  int norms_ = 0;
};

Graph mobile_block(const MobileSpec& spec, const MobileGroup& group, std::int64_t inputs, double drop_path) {
  MobileChain chain(spec, inputs, group.has_relu ? MobileActivation::relu : spec.activation);
  const std::int64_t wide = rounded_channels(static_cast<double>(inputs) * group.expansion);
  Conv2dOptions spatial{.kernel = group.kernel, .stride = group.stride};
  if (group.block == MobileBlock::plain) {
    chain.convolve("conv", group.outputs, spatial).activate();
  } else if (group.block == MobileBlock::fused) {
    chain.convolve("conv_exp", wide, spatial).activate();
  } else {
    if (group.block == MobileBlock::inverted) chain.convolve("conv_pw", wide, {.kernel = 1}).activate();
    spatial.groups = wide;
    chain.convolve("conv_dw", wide, spatial).activate();
  }
  if (group.excites) chain.excite(inputs);
  if (group.block != MobileBlock::plain) {
    chain.convolve(group.block == MobileBlock::separable ? "conv_pw" : "conv_pwl", group.outputs, {.kernel = 1});
  }

  Graph graph = std::move(chain.graph);
  const bool may_skip = group.block != MobileBlock::plain || !spec.is_mobilenet;
  if (!may_skip || inputs != group.outputs || group.stride != 1) return graph;
  if (drop_path > 0) graph.then("drop_path", DropPath(drop_path));
  graph.add("add", Add(), {graph.outputs[0], "input"});
  return graph;
}

double count_mobile_blocks(const MobileSpec& spec) {
  std::int64_t count = 0;
  for (const MobileStage& stage : spec.stages) {
    for (const MobileGroup& group : stage) count += group.repeats;
  }
  return static_cast<double>(count);
}

}  // namespace

Graph squeeze_and_excite(std::int64_t channels, std::int64_t narrow, LayerPtr activation, LayerPtr gate) {
  Graph graph;
  graph.then("pool", AdaptiveAvgPool2d(1))
      .then("conv_reduce", Conv2d(channels, narrow, {.kernel = 1}))
      .then("act1", std::move(activation))
      .then("conv_expand", Conv2d(narrow, channels, {.kernel = 1}))
      .then("gate", std::move(gate))
      .add("multiply", channel_gate_layer(), {"input", "gate"});
  return graph;
}

ImageBackbone mobile_backbone(const MobileSpec& spec, std::int64_t channels) {
  MobileChain stem(spec, channels, spec.activation);
  stem.convolve("conv_stem", spec.stem_width, {.stride = 2}).activate();
  ImageBackbone backbone{std::move(stem.graph), {{.edge = "act1", .channels = spec.stem_width, .stride = 2}}};

  const double block_count = count_mobile_blocks(spec);
  double number = 0;
  std::int64_t width = spec.stem_width;
  Graph stages;
  for (const MobileStage& stage : spec.stages) {
    Graph blocks;
    for (MobileGroup group : stage) {
      for (std::int64_t repeat = 0; repeat < group.repeats; ++repeat) {
        blocks.then(mobile_block(spec, group, width, spec.drop_path * number++ / block_count));
        width = group.outputs;
        group.stride = 1;
      }
    }
    backbone.note_stage(cat("blocks.", stages.steps.size()), width, stage[0].stride);
    stages.then(std::move(blocks));
  }
  backbone.graph.then("blocks", std::move(stages));
  return backbone;
}

Graph with_mobile_head(ImageBackbone backbone, const MobileSpec& spec, const PooledHead& head) {
  Graph net = std::move(backbone.graph);
  if (spec.is_mobilenet) net.then("global_pool", head.pooling());
  net.then("conv_head",
           Conv2d(backbone.features.back().channels, spec.head_width, {.kernel = 1, .bias = spec.is_mobilenet}));
  if (!spec.is_mobilenet) net.then("bn2", BatchNorm(spec.head_width, spec.norm_momentum, spec.norm_eps));
  net.then("act2", mobile_activation(spec.activation));
  if (!spec.is_mobilenet) net.then("global_pool", head.pooling());
  net.then("flatten", Flatten());
  if (head.dropout > 0) net.then("dropout", Dropout(head.dropout));
  net.then(head.name, Linear(spec.head_width, head.outputs));
  return net;
}

void initialize_mobile_network(Graph& graph, RandomKey key) {
  for (const auto& [path, layer] : all_layers(graph)) {
    const auto* affine = dynamic_cast<AffineLayer*>(layer);
    if (affine == nullptr) continue;
    if (affine->bias.defined()) affine->bias.tensor_data().zero_();
    // An input reaches only the channels of its own group.
    const double fan_out = affine->fan_out() / static_cast<double>(affine->convolution().groups);
    if (affine->takes_images()) {
      kernels::fill_normal(affine->weight, key.with(path), std::sqrt(2 / fan_out));
    } else {
      kernels::fill_uniform(affine->weight, key.with(path), -1 / std::sqrt(fan_out), 1 / std::sqrt(fan_out));
    }
  }
}

}  // namespace trainctl
