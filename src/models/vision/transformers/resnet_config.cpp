#include "base/error.h"
#include "config/checker.h"
#include "models/vision/resnet_network.h"
#include "models/vision/transformers/image_config.h"
#include "nn/layers/activation.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {
namespace {

struct ResnetConfig final : ImageConfig {
  static constexpr std::string_view key = "resnet";
  static constexpr std::string_view summary = "ResNet.";

  std::int64_t embedding_size = 64;
  std::vector<std::int64_t> hidden_sizes = {256, 512, 1024, 2048};
  std::vector<std::int64_t> depths = {3, 4, 6, 3};
  std::string layer_type = "bottleneck";
  Activation hidden_act = Activation::relu;
  bool downsample_in_first_stage = false;
  bool downsample_in_bottleneck = false;

  void describe(Fields& f) override {
    f("embedding_size", embedding_size, "Channels of the stem.", {.min = 1, .max = 1e5});
    f("hidden_sizes", hidden_sizes, "Channels of each stage.", {.min = 4, .max = 1e5});
    f("depths", depths, "Blocks of each stage.", {.min = 1, .max = 1e3});
    f("layer_type", layer_type, "basic or bottleneck.");
    f("hidden_act", hidden_act, "The activation.");
    f("downsample_in_first_stage", downsample_in_first_stage, "The first stage has a stride too.");
    f("downsample_in_bottleneck", downsample_in_bottleneck, "A bottleneck's first convolution has its stride.");
    ImageConfig::describe(f);
  }

  void resolve(Checker& check) override {
    if (!is_among(layer_type, {"basic", "bottleneck"})) check.fail("layer_type", "must be basic or bottleneck");
    if (depths.empty() || depths.size() > 8 || depths.size() != hidden_sizes.size()) {
      check.fail("depths", "must have 1 to 8 stages, and as many as hidden_sizes");
    }
  }

  Names names() const override { return {"ResNetForImageClassification", "resnet.", "classifier.1", "ConvNext"}; }

  Graph classifier(const ImageClassifierOptions& options) const override {
    if (options.gradient_checkpointing) {
      throw BadKey("gradient_checkpointing", "a ResNet's batch norms cannot run twice; remove it");
    }
    Graph net;
    net.then("resnet", backbone(options.input_shape[0], std::numeric_limits<std::int64_t>::max()).graph)
        .then("pooler", AdaptiveAvgPool2d(1))
        .then("classifier.0", Flatten())
        .then("classifier.1", Linear(hidden_sizes.back(), options.outputs));
    return net;
  }

  ImageBackbone backbone(std::int64_t channels, std::int64_t output_stride) const {
    ImageBackbone backbone;
    backbone.features = {{.edge = "embedder.embedder", .channels = embedding_size, .stride = 2}};
    Graph stages;
    for (std::size_t index = 0; index < depths.size(); ++index) {
      ResnetStride stride = ResnetStride::of_stage(index, output_stride);
      if (downsample_in_first_stage) stride.stride = 2;
      Graph layers;
      layers.then(block(backbone.features.back().channels, hidden_sizes[index], stride));
      while (std::ssize(layers.steps) < depths[index]) {
        layers.then(block(hidden_sizes[index], hidden_sizes[index], stride.of_later_blocks()));
      }
      Graph stage;
      stage.then("layers", std::move(layers));
      stages.then(std::move(stage));
      backbone.features.push_back({.edge = cat("encoder.stages.", index),
                                   .channels = hidden_sizes[index],
                                   .stride = std::min(std::int64_t{4} << index, output_stride)});
    }
    Graph embedder;
    embedder.then("embedder", activated(channels, embedding_size, {.kernel = 7, .stride = 2}))
        .then("pooler", MaxPool2d(3, 2, 1));
    Graph encoder;
    encoder.then("stages", std::move(stages));
    backbone.graph.then("embedder", std::move(embedder)).then("encoder", std::move(encoder));
    return backbone;
  }

 private:
  static Graph normalised(std::int64_t inputs, std::int64_t outputs, Conv2dOptions options) {
    options.padding = options.dilation * (options.kernel / 2);
    options.bias = false;
    Graph graph;
    graph.then("convolution", make_convolution(2, inputs, outputs, options)).then("normalization", BatchNorm(outputs));
    return graph;
  }

  Graph activated(std::int64_t inputs, std::int64_t outputs, const Conv2dOptions& options) const {
    Graph graph = normalised(inputs, outputs, options);
    graph.then("activation", activation_layer(hidden_act));
    return graph;
  }

  Graph block(std::int64_t inputs, std::int64_t outputs, const ResnetStride& step) const {
    // As in Python, only the block's last activation is hidden_act.
    const auto with_relu = [](Graph graph) {
      graph.then("activation", Relu());
      return graph;
    };
    Graph branch;
    if (layer_type == "basic") {
      branch.then(with_relu(normalised(inputs, outputs, {.stride = step.stride, .dilation = step.first_dilation})));
      branch.then(normalised(outputs, outputs, {.dilation = step.dilation}));
    } else {
      const std::int64_t width = outputs / 4;
      const Conv2dOptions first{.kernel = 1, .stride = downsample_in_bottleneck ? step.stride : 1};
      const Conv2dOptions middle{.stride = downsample_in_bottleneck ? 1 : step.stride,
                                 .dilation = downsample_in_bottleneck ? step.dilation : step.first_dilation};
      branch.then(with_relu(normalised(inputs, width, first)));
      branch.then(with_relu(normalised(width, width, middle)));
      branch.then(normalised(width, outputs, {.kernel = 1}));
    }
    const bool projects = inputs != outputs || step.stride != 1 || step.dilation != step.first_dilation;
    Graph graph;
    if (projects) graph.then("shortcut", normalised(inputs, outputs, {.kernel = 1, .stride = step.stride}));
    graph.add("layer", std::move(branch), {"input"})
        .add("add", Add(), {"layer", projects ? "shortcut" : "input"})
        .then("activation", activation_layer(hidden_act));
    return graph;
  }
};

}  // namespace

Kind resnet_config_kind() { return kind<ResnetConfig>(); }

ImageBackbone transformers_resnet_backbone(const ImageConfig& config, std::int64_t channels,
                                           std::int64_t output_stride) {
  const auto& resnet = dynamic_cast<const ResnetConfig&>(config);
  if (resnet.depths.size() != 4 || resnet.downsample_in_first_stage) {
    throw BadKey("", "the backbone does not have four stages with strides of 4 to 32; name another");
  }
  return resnet.backbone(channels, output_stride);
}

}  // namespace trainctl
