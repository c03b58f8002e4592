#include <ATen/ops/leaky_relu.h>

#include "models/dense/blocks.h"
#include "models/dense/dense_model.h"
#include "models/dense/kinds.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/upsampling.h"

namespace trainctl {

namespace {

// Composer's U-Net, which is nnU-Net's in two dimensions with residual blocks.

constexpr double unet_slope = 0.01;

LayerPtr unet_activation() {
  return std::make_unique<Function>("leaky_relu", cat("nn.LeakyReLU(", unet_slope, ')'),
                                    [](const Tensors& x) { return at::leaky_relu(x[0], unet_slope); });
}

Conv2d unet_conv(std::int64_t inputs, std::int64_t outputs, std::int64_t stride = 1) {
  return {inputs, outputs, {.stride = stride, .padding = 1, .bias = false}};
}

Graph unet_layer(std::int64_t inputs, std::int64_t outputs, std::int64_t stride = 1) {
  Graph graph;
  graph.then("conv", unet_conv(inputs, outputs, stride))
      .then("norm", BatchNorm(outputs))
      .then("lrelu", unet_activation());
  return graph;
}

Graph unet_down_block(std::int64_t inputs, std::int64_t outputs, std::int64_t stride) {
  Graph graph;
  graph.then("conv1", unet_layer(inputs, outputs, stride))
      .then("conv2", unet_conv(outputs, outputs))
      .then("norm", BatchNorm(outputs));
  graph.add("downsample", unet_conv(inputs, outputs, stride), {"input"}).then("norm_res", BatchNorm(outputs));
  graph.add("add", Add(), {"norm", "norm_res"}).then("lrelu", unet_activation());
  return graph;
}

Graph unet_up_block(std::int64_t inputs, std::int64_t outputs) {
  Graph convolutions;
  convolutions.then("conv1", unet_layer(2 * outputs, outputs)).then("conv2", unet_layer(outputs, outputs));
  Graph graph({"input", "skip"});
  // An odd side was rounded up on the way down.
  graph.add("transp_conv", ConvTranspose2d(inputs, outputs), {"input"})
      .add("crop", crop_to_layer(), {"transp_conv", "skip"});
  graph.add("concat", concat_layer(1), {"crop", "skip"}).then("conv_block", std::move(convolutions));
  return graph;
}

/// Returns the channels of its last layer.
std::int64_t add_plain_unet(Graph& graph, std::int64_t channels, std::int64_t width) {
  constexpr std::int64_t levels = 6;
  const auto width_at = [&](std::int64_t level) { return width << std::min<std::int64_t>(level, 4); };
  std::vector<std::string> edges;
  for (std::int64_t level = 0; level < levels; ++level) {
    edges.push_back(cat("down", level));
    graph.then(edges.back(),
               unet_down_block(level == 0 ? channels : width_at(level - 1), width_at(level), level == 0 ? 1 : 2));
  }
  for (std::int64_t level = levels - 2; level >= 0; --level) {
    graph.add(cat("up", level), unet_up_block(width_at(level + 1), width_at(level)),
              {graph.outputs[0], edges.begin()[level]});
  }
  return width;
}

/// From the coarsest feature map up to the image itself, each step enlarges, joins the next map, and convolves twice.
std::int64_t add_unet_decoder(Graph& graph, std::vector<FeatureMap> features, std::int64_t channels,
                              std::int64_t width) {
  features.insert(features.begin(), {.edge = "input", .channels = channels});
  std::int64_t inputs = features.back().channels;
  for (auto skip = features.rbegin() + 1; skip != features.rend(); ++skip) {
    const std::int64_t outputs = width * skip->stride;
    Graph block({"input", "skip"});
    block.then("upsample", resize_to_layer(UpsamplingMode::nearest))
        .add("concat", concat_layer(1), {"upsample", "skip"});
    block.then("conv1", conv_bn_relu(inputs + skip->channels, outputs)).then("conv2", conv_bn_relu(outputs, outputs));
    graph.add(cat("decoder", skip->stride), std::move(block), {graph.outputs[0], skip->edge});
    inputs = outputs;
  }
  return inputs;
}

struct Unet final : DenseModel {
  static constexpr std::string_view key = "unet";
  static constexpr std::string_view summary =
      "A U-Net for segmentation: Composer's, or a decoder on a pretrained backbone.";

  std::optional<std::filesystem::path> backbone;
  std::optional<bool> pretrained;
  std::optional<std::int64_t> width;

  void describe(Fields& f) override {
    f("backbone", backbone,
      "A convolutional network as the encoder: one of timm's names, a Hub id or a folder. Default: Composer's "
      "encoder.");
    f("pretrained", pretrained, "Start from the backbone's weights. Default: true.");
    f("width", width,
      "Channels at the image's own size. They double at each coarser one. Default: 16 on a backbone, and otherwise 32.",
      {.min = 1, .max = 1024});
    DenseModel::describe(f);
  }
  void resolve(Checker& check) override {
    if (pretrained == true && !backbone) check.fail("pretrained", "is for a backbone; name one, such as resnet18");
  }
  bool brings_weights() const override { return backbone && pretrained.value_or(true); }

 private:
  std::int64_t classes_for_background() const override { return -1; }

  std::unique_ptr<NamedBackbone> open_backbone(const Assets* stored) const override {
    return backbone ? backbone_named("backbone", *backbone, brings_weights(), stored) : nullptr;
  }

  ModelOutput add_layers(Graph& graph, const DataInfo& data, const NamedBackbone* encoder,
                         RandomKey random) const override {
    require_pixel_targets(data);
    const std::vector<std::int64_t>& shape = data.input_shape;
    std::int64_t channels = 0;
    if (encoder == nullptr) {
      channels = add_plain_unet(graph, shape[0], width.value_or(32));
    } else {
      if (std::min(shape[1], shape[2]) < 32) {
        throw BadKey("backbone", "needs samples of at least 32 by 32 pixels; raise the data's image_size");
      }
      const std::vector<FeatureMap> features = add_backbone(graph, encoder->build({.channels = shape[0]}, random));
      channels = add_unet_decoder(graph, features, shape[0], width.value_or(16));
    }
    graph.then("head", Conv2d(channels, data.target.num_classes, {.kernel = 1}));
    return {.shape = {data.target.num_classes, shape[1], shape[2]}};
  }

  void initialize(const std::string& name, Layer& step, RandomKey random) const override {
    apply_initializers(step, random, std::array{Initializer::kaiming_normal});
    if (name == "head") static_cast<Conv2d&>(step).bias.tensor_data().zero_();
  }
};

}  // namespace

Kind unet_kind() { return kind<Unet>(); }

}  // namespace trainctl
