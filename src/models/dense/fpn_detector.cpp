#include <ranges>

#include "kernels/random_fill.h"
#include "models/dense/blocks.h"
#include "models/dense/dense_model.h"
#include "models/dense/kinds.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/upsampling.h"

namespace trainctl {

namespace {

// A feature pyramid (Lin and others, 2017) at strides 8, 16 and 32. Each of its points predicts one box, as a centre
// and a size, and a score for each class.

struct FpnDetector final : DenseModel {
  static constexpr std::string_view key = "fpn_detector";
  static constexpr std::string_view summary =
      "A small anchor-free detector, with a feature pyramid on a pretrained backbone.";

  std::filesystem::path backbone = "resnet18";
  bool pretrained = true;
  std::int64_t width = 96;
  double overlap_threshold = 0.6;
  std::int64_t nms_max_detections = 300;

  void describe(Fields& f) override {
    f("backbone", backbone, "A convolutional network: one of timm's names, a Hub id or a folder.");
    f("pretrained", pretrained, "Start from the backbone's weights.");
    f("width", width, "Channels of the pyramid and the heads.", {.min = 1, .max = 4096});
    f("overlap_threshold", overlap_threshold,
      "A box is dropped if a better one of its class overlaps it by a larger IoU.", {.min = 0, .max = 1});
    f("nms_max_detections", nms_max_detections, "The most boxes for an image.", {.min = 1, .max = 1e5});
    DenseModel::describe(f);
  }
  bool brings_weights() const override { return pretrained; }

 private:
  std::unique_ptr<NamedBackbone> open_backbone(const Assets* stored) const override {
    return backbone_named("backbone", backbone, pretrained, stored);
  }

  Graph level_head(std::int64_t length) const {
    Graph graph;
    graph.then("conv1", conv_bn_relu(width, width)).then("conv2", conv_bn_relu(width, width));
    graph.then("out", Conv2d(width, length, {.kernel = 1})).then("rows", prior_rows_layer(length));
    return graph;
  }

  ModelOutput add_layers(Graph& graph, const DataInfo& data, const NamedBackbone* network,
                         RandomKey random) const override {
    require_box_targets(data);
    const std::vector<std::int64_t>& shape = data.input_shape;
    if (shape[1] % 32 != 0 || shape[2] % 32 != 0) {
      throw BadKey("", "takes sides that are multiples of 32, but the samples have shape ", shape_text(shape),
                   "; change the data's image_size");
    }
    const std::vector<FeatureMap> features = add_backbone(graph, network->build({.channels = shape[0]}, random));
    const std::int64_t length = 4 + data.target.num_classes;
    DetectorLayout layout{.centre_scale = 0.25,
                          .least_score = 0.001,
                          .overlap_threshold = overlap_threshold,
                          .most_detections = nms_max_detections};
    std::vector<std::string> heads;
    std::string coarser;
    std::int64_t rows = 0;
    for (const FeatureMap& feature : std::span(features).last(3) | std::views::reverse) {
      const std::int64_t stride = feature.stride;
      graph.add(cat("lateral", stride), conv_bn_relu(feature.channels, width, {.kernel = 1}), {feature.edge});
      if (!coarser.empty()) {
        graph.add(cat("upsample", stride), upsample_layer(2, UpsamplingMode::nearest), {coarser});
        graph.add(cat("add", stride), Add(), {cat("lateral", stride), cat("upsample", stride)});
      }
      coarser = cat("pyramid", stride);
      graph.then(coarser, conv_bn_relu(width, width)).then(heads.emplace_back(cat("head", stride)), level_head(length));
      const auto step = static_cast<double>(stride);
      layout.levels.push_back(
          {.height = shape[1] / stride, .width = shape[2] / stride, .step = step, .shapes = {{4 * step, 4 * step}}});
      rows += layout.levels.back().height * layout.levels.back().width;
    }
    graph.add("concat", concat_layer(1), heads);
    return {.shape = {rows, length}, .detector = layout};
  }

  /// At first each point gives its prior box, and 1% for each class, so that the background does not swamp the loss.
  void initialize(const std::string& name, Layer& step, RandomKey random) const override {
    if (!name.starts_with("head")) return;
    const std::vector<Child> layers = step.children();
    const auto& out = static_cast<Conv2d&>(*std::ranges::find(layers, "out", &Child::name)->layer);
    kernels::fill_normal(out.weight, random.with("out"), 0.01);
    out.bias.tensor_data().fill_(-std::log(99.0)).slice(0, 0, 4).zero_();
  }
};

}  // namespace

Kind fpn_detector_kind() { return kind<FpnDetector>(); }

}  // namespace trainctl
