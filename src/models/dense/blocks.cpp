#include "models/dense/blocks.h"

#include "base/error.h"
#include "models/hub/hub_advice.h"
#include "nn/layers/stateless_layers.h"

namespace trainctl {

std::unique_ptr<NamedBackbone> backbone_named(const std::string& key, const std::string& name, bool is_pretrained,
                                              const Assets* stored) {
  try {
    return with_hub_advice(cat("to train from scratch, set ",
                               key == "backbone_arch" ? "is_backbone_pretrained" : "model.pretrained", "=false"),
                           [&] { return std::make_unique<NamedBackbone>(name, is_pretrained, stored); });
  } catch (const BadKey& error) {
    throw BadKey(key, error.cause());
  }
}

std::vector<FeatureMap> add_backbone(Graph& graph, ImageBackbone backbone) {
  std::vector<std::string> edges;
  edges.reserve(backbone.features.size());
  for (FeatureMap& feature : backbone.features) feature.edge = edges.emplace_back(cat("features", edges.size()));
  graph.then("backbone", std::move(backbone.graph));
  graph.steps.back().outputs = edges;
  graph.outputs = {edges.back()};
  return backbone.features;
}

Graph conv_bn_relu(std::int64_t inputs, std::int64_t outputs, Conv2dOptions options) {
  options.padding = options.dilation * (options.kernel / 2);
  options.bias = false;
  Graph graph;
  graph.then("conv", make_convolution(2, inputs, outputs, options)).then("bn", BatchNorm(outputs)).then("relu", Relu());
  return graph;
}

LayerPtr prior_rows_layer(std::int64_t length) {
  return std::make_unique<Function>("prior_rows", cat("PriorRows(", length, ')'), [length](const Tensors& x) {
    return x[0].permute({0, 2, 3, 1}).reshape({x[0].size(0), -1, length});
  });
}

void require_pixel_targets(const DataInfo& data) {
  const std::vector<std::int64_t>& shape = data.target.shape;
  if (data.target.has_classes() && std::ranges::equal(shape, std::span(data.input_shape).subspan(1))) return;
  throw BadKey(
      "", "gives a class for each pixel, which the data does not have; ",
      data.target.kind == TargetKind::boxes ? "for boxes use fpn_detector" : "use mask_folder, or another model");
}

void require_box_targets(const DataInfo& data) {
  if (data.target.kind == TargetKind::boxes) return;
  throw BadKey("", "finds boxes, which the data does not have; ",
               data.target.kind == TargetKind::masks ? "for masks use unet" : "use box_folder, or another model");
}

}  // namespace trainctl
