#include "base/log.h"
#include "core/model.h"
#include "io/files/digest.h"
#include "kernels/random_fill.h"
#include "models/dense/blocks.h"
#include "models/dense/dense_model.h"
#include "models/dense/kinds.h"
#include "models/hub/pretrained.h"
#include "models/vision/resnet_network.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/upsampling.h"
#include "remote/download_retries.h"
#include "remote/http.h"
#include "remote/repository.h"

namespace trainctl {

enum class DeeplabBackbone : std::uint8_t { resnet50, resnet101 };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<DeeplabBackbone> = {"resnet50", "resnet101"};

namespace {

// DeepLabv3 and v3+ (Chen and others, 2017 and 2018), with the heads of mmsegmentation that Composer uses.

constexpr std::int64_t aspp_width = 512;

/// Drops whole channels of each sample.
struct ChannelDropout final : Layer {
  static constexpr double rate = 0.1;

  std::string kind() const override { return "dropout2d"; }
  std::string python() const override { return cat("nn.Dropout2d(", rate, ')'); }
  Tensors forward(const Tensors& inputs, const Context& context) override {
    const Tensor& x = inputs[0];
    if (context.mode == Mode::eval) return {x};
    return {x.mul(kernels::dropout_mask({x.size(0), x.size(1), 1, 1}, context.key, rate, x.device()).to(x.options()))};
  }
};

Graph separable_conv(std::int64_t inputs, std::int64_t outputs, std::int64_t dilation = 1) {
  Graph graph;
  graph.then("depthwise_conv", conv_bn_relu(inputs, inputs, {.dilation = dilation, .groups = inputs}))
      .then("pointwise_conv", conv_bn_relu(inputs, outputs, {.kernel = 1}));
  return graph;
}

/// Atrous spatial pyramid pooling.
Graph aspp(std::int64_t inputs, bool is_separable) {
  Graph graph;
  graph.then("pool", AdaptiveAvgPool2d(1)).then("image_pool", conv_bn_relu(inputs, aspp_width, {.kernel = 1}));
  graph.add("spread", resize_to_layer(UpsamplingMode::bilinear), {"image_pool", "input"});
  graph.add("rate1", conv_bn_relu(inputs, aspp_width, {.kernel = 1}), {"input"});
  std::vector<std::string> branches = {"spread", "rate1"};
  for (const std::int64_t rate : {12, 24, 36}) {
    graph.add(
        branches.emplace_back(cat("rate", rate)),
        is_separable ? separable_conv(inputs, aspp_width, rate) : conv_bn_relu(inputs, aspp_width, {.dilation = rate}),
        {"input"});
  }
  graph.add("concat", concat_layer(1), branches).then("bottleneck", conv_bn_relu(5 * aspp_width, aspp_width));
  return graph;
}

Graph deeplab_decoder(std::int64_t fine_channels) {
  constexpr std::int64_t reduced = 48;
  Graph graph({"input", "fine"});
  graph.add("c1_bottleneck", conv_bn_relu(fine_channels, reduced, {.kernel = 1}), {"fine"});
  graph.add("upsample", resize_to_layer(UpsamplingMode::bilinear), {"input", "c1_bottleneck"});
  graph.add("concat", concat_layer(1), {"upsample", "c1_bottleneck"});
  graph.then("conv1", separable_conv(aspp_width + reduced, aspp_width))
      .then("conv2", separable_conv(aspp_width, aspp_width));
  return graph;
}

/// A folder in the cache that holds the file, as a repository's weights are held.
fs::path fetched_backbone(const std::string& url) {
  const fs::path folder = cache_folder() / "backbones" / xxh3(url);
  const fs::path file = folder / (url.ends_with(".safetensors") ? "model.safetensors" : "pytorch_model.bin");
  if (path_exists(file)) return folder;
  log::info("downloading ", url, " to ", folder);
  try {
    download(url, file, {});
  } catch (const TransientFailure& failure) {
    throw Error(ExitCode::environment, failure.what(),
                "; check the network, or train from scratch with is_backbone_pretrained=false");
  }
  return folder;
}

struct DeepLabV3 final : DenseModel {
  static constexpr std::string_view key = "deeplabv3";
  static constexpr std::string_view summary = "Composer's DeepLabv3 and v3+ for segmentation, on a dilated ResNet.";

  DeeplabBackbone backbone_arch = DeeplabBackbone::resnet101;
  bool is_backbone_pretrained = true;
  std::string backbone_url;
  bool use_plus = true;
  bool sync_bn = true;

  void describe(Fields& f) override {
    f("backbone_arch", backbone_arch, "Which ResNet.");
    f("is_backbone_pretrained", is_backbone_pretrained, "Start it from ImageNet weights.");
    f("backbone_url", backbone_url,
      "The address of a torchvision state_dict with those. Default: torchvision's, as timm keeps them on the Hub.");
    f("use_plus", use_plus, "Separable convolutions, and a decoder that also reads the first stage.");
    f("sync_bn", sync_bn, "Turns sync_batch_norm on.");
    DenseModel::describe(f);
  }
  void resolve(Checker& check) override {
    if (backbone_url.empty() || (is_http_url(backbone_url) && without_credentials(backbone_url) == backbone_url)) {
      return;
    }
    check.fail(
        "backbone_url",
        "must be an http or https address without a password or a query, as it is stored with the run; correct it");
  }
  bool brings_weights() const override { return is_backbone_pretrained; }
  bool syncs_batch_norm() const override { return sync_bn; }

 private:
  std::unique_ptr<NamedBackbone> open_backbone(const Assets* stored) const override {
    const std::string name = Codec<DeeplabBackbone>::write(backbone_arch).text + ".tv_in1k";
    return backbone_named("backbone_arch", name, is_backbone_pretrained && backbone_url.empty(), stored);
  }

  void load_weights(Model& model, const NamedBackbone& backbone, bool is_new) const override {
    DenseModel::load_weights(model, backbone, is_new);
    if (!is_new || !is_backbone_pretrained || backbone_url.empty()) return;
    TensorStore tensors = gather_tensors(*model.root);
    std::erase_if(tensors, [](const StoreEntry& entry) { return !entry.name.starts_with("backbone."); });
    Assets of_source;  // Not the model's, so that checkpoints never lean on this cache.
    load_pretrained(Repository::open(fetched_backbone(backbone_url)), tensors,
                    {.base_prefix = "backbone.", .spare = {"fc"}, .refuses_other_tensors = true}, of_source);
  }

  ModelOutput add_layers(Graph& graph, const DataInfo& data, const NamedBackbone* backbone,
                         RandomKey random) const override {
    require_pixel_targets(data);
    const std::vector<std::int64_t>& shape = data.input_shape;
    const std::vector<FeatureMap> features =
        add_backbone(graph, backbone->build({.channels = shape[0], .output_stride = 8}, random));
    graph.then("aspp", aspp(features.back().channels, use_plus));
    if (use_plus) {
      const FeatureMap& fine = *std::ranges::find(features, 4, &FeatureMap::stride);
      graph.add("decoder", deeplab_decoder(fine.channels), {"aspp", fine.edge});
    }
    graph.then("dropout", ChannelDropout()).then("head", Conv2d(aspp_width, data.target.num_classes, {.kernel = 1}));
    graph.add("upsample", resize_to_layer(UpsamplingMode::bilinear), {"head", "input"});
    return {.shape = {data.target.num_classes, shape[1], shape[2]}, .dice_weight = 0};
  }

  void initialize(const std::string& name, Layer& step, RandomKey random) const override {
    if (name == "aspp" || name == "decoder") initialize_by_fan_out(static_cast<Graph&>(step), random);
  }
};

}  // namespace

Kind deeplabv3_kind() { return kind<DeepLabV3>(); }

}  // namespace trainctl
