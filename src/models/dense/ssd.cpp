#include "data/image/channel_statistics.h"
#include "models/dense/blocks.h"
#include "models/dense/dense_model.h"
#include "models/dense/kinds.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/upsampling.h"

namespace trainctl {

namespace {

// SSD300 (Liu and others, 2016) on ResNet-34, as MLPerf and Composer have it.

constexpr std::int64_t ssd_side = 300;

struct SsdLevel {
  std::int64_t cells;
  std::int64_t channels;
  std::int64_t narrow;  ///< Channels inside the block that makes it.
  double step;
  double size;
  double next_size;
  std::int64_t longest_ratio;
};

constexpr std::array<SsdLevel, 6> ssd_levels = {{{38, 256, 0, 8, 21, 45, 2},
                                                 {19, 512, 256, 16, 45, 99, 3},
                                                 {10, 512, 256, 32, 99, 153, 3},
                                                 {5, 256, 128, 64, 153, 207, 3},
                                                 {3, 256, 128, 100, 207, 261, 2},
                                                 {1, 256, 128, 300, 261, 315, 2}}};

DetectorLayout::Level anchors_of(const SsdLevel& level) {
  const double between = std::sqrt(level.size * level.next_size);
  DetectorLayout::Level anchors{level.cells, level.cells, level.step, {{level.size, level.size}, {between, between}}};
  for (std::int64_t ratio = 2; ratio <= level.longest_ratio; ++ratio) {
    const double longer = std::min<double>(level.size * std::sqrt(ratio), ssd_side);
    const double shorter = level.size / std::sqrt(ratio);
    anchors.shapes.insert(anchors.shapes.end(), {{longer, shorter}, {shorter, longer}});
  }
  return anchors;
}

Graph ssd_extra_block(std::int64_t inputs, const SsdLevel& level) {
  const bool halves = level.cells >= 5;
  Graph graph;
  graph.then(Conv2d(inputs, level.narrow, {.kernel = 1})).then(Relu());
  graph.then(Conv2d(level.narrow, level.channels, {.stride = halves ? 2 : 1, .padding = halves ? 1 : 0})).then(Relu());
  return graph;
}

Graph ssd_head(std::int64_t inputs, std::int64_t anchors, std::int64_t scores) {
  Graph graph;
  graph.then("loc", Conv2d(inputs, anchors * 4, {.padding = 1})).then("loc_rows", prior_rows_layer(4));
  graph.add("conf", Conv2d(inputs, anchors * scores, {.padding = 1}), {"input"})
      .then("conf_rows", prior_rows_layer(scores));
  graph.add("concat", concat_layer(2), {"loc_rows", "conf_rows"});
  return graph;
}

struct Ssd final : DenseModel {
  static constexpr std::string_view key = "ssd";
  static constexpr std::string_view summary = "Composer's SSD300 for detection, on ResNet-34.";

  std::int64_t input_size = ssd_side;
  bool pretrained = true;
  double overlap_threshold = 0.5;
  std::int64_t nms_max_detections = 200;

  void describe(Fields& f) override {
    f("input_size", input_size, "The side of a sample. Only 300.", {.min = ssd_side, .max = ssd_side});
    f("pretrained", pretrained, "Start the ResNet from torchvision's ImageNet weights, as timm keeps them on the Hub.");
    f("overlap_threshold", overlap_threshold,
      "A box is dropped if a better one of its class overlaps it by a larger IoU.", {.min = 0, .max = 1});
    f("nms_max_detections", nms_max_detections, "The most boxes for an image.", {.min = 1, .max = 1e5});
    f.ignore({"data"});
    DenseModel::describe(f);
  }
  bool brings_weights() const override { return pretrained; }

  ModelNeeds needs(const Assets* stored) const override {
    ModelNeeds needs = DenseModel::needs(stored);
    if (!needs.images) {
      needs.images = DataInfo{.mean = imagenet_statistics().mean, .stddev = imagenet_statistics().stddev};
    }
    needs.images->input_shape = {3, input_size, input_size};
    needs.images->resize = ImageResize::stretch;
    return needs;
  }

 private:
  std::int64_t classes_for_background() const override { return 1; }

  std::unique_ptr<NamedBackbone> open_backbone(const Assets* stored) const override {
    return backbone_named("pretrained", "resnet34.tv_in1k", pretrained, stored);
  }

  ModelOutput add_layers(Graph& graph, const DataInfo& data, const NamedBackbone* backbone,
                         RandomKey random) const override {
    require_box_targets(data);
    const std::vector<std::int64_t>& shape = data.input_shape;
    if (shape[1] != input_size || shape[2] != input_size) {
      throw BadKey("input_size", "is 300, but the samples have shape ", shape_text(shape),
                   "; remove the data's image_size");
    }
    ImageBackbone resnet = backbone->build({.channels = shape[0], .last_stride = 16}, random);
    for (const auto& [path, layer] : all_layers(resnet.graph)) {
      if (auto* convolution = dynamic_cast<Conv2d*>(layer); convolution != nullptr && path.starts_with("layer3.")) {
        convolution->set_stride(1);
      }
    }
    std::string edge = add_backbone(graph, std::move(resnet)).back().edge;

    const std::int64_t scores = data.target.num_classes + 1;
    DetectorLayout layout{.has_anchors = true,
                          .centre_scale = 0.1,
                          .size_scale = 0.2,
                          .least_score = 0.05,
                          .overlap_threshold = overlap_threshold,
                          .most_detections = nms_max_detections};
    std::vector<std::string> heads;
    std::int64_t rows = 0;
    for (std::size_t index = 0; index < ssd_levels.size(); ++index) {
      const SsdLevel& level = ssd_levels.at(index);
      if (index > 0) {
        graph.add(cat("extra", index), ssd_extra_block(ssd_levels.at(index - 1).channels, level), {edge});
        edge = graph.outputs[0];
      }
      const std::int64_t anchors = std::ssize(layout.levels.emplace_back(anchors_of(level)).shapes);
      graph.add(heads.emplace_back(cat("head", index)), ssd_head(level.channels, anchors, scores), {edge});
      rows += level.cells * level.cells * anchors;
    }
    graph.add("concat", concat_layer(1), heads);
    return {.shape = {rows, 4 + scores}, .detector = layout};
  }

  void initialize(const std::string& /*name*/, Layer& step, RandomKey random) const override {
    apply_initializers(step, random, std::array{Initializer::xavier_uniform});
  }
};

}  // namespace

Kind ssd_kind() { return kind<Ssd>(); }

}  // namespace trainctl
