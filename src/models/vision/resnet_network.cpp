#include "models/vision/resnet_network.h"

#include <ATen/ops/avg_pool2d.h>

#include <cmath>
#include <numeric>

#include "kernels/random_fill.h"
#include "nn/layers/image_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {
namespace {

std::array<std::int64_t, 4> blocks_per_stage(std::int64_t depth) {
  static const std::map<std::int64_t, std::array<std::int64_t, 4>> counts = {
      {18, {2, 2, 2, 2}},   {26, {2, 2, 2, 2}},   {34, {3, 4, 6, 3}},   {50, {3, 4, 6, 3}},
      {101, {3, 4, 23, 3}}, {152, {3, 8, 36, 3}}, {200, {3, 24, 36, 3}}};
  return counts.at(depth);
}

class ResnetBuilder {
 public:
  explicit ResnetBuilder(const ResnetSpec& spec) : spec_(spec) {}

  ImageBackbone build(std::int64_t channels) const {
    Graph net;
    add_stem(net, channels);
    std::vector<FeatureMap> features = {{.edge = "relu", .channels = 64, .stride = 2}};
    const std::array<std::int64_t, 4> counts = blocks_per_stage(spec_.depth);
    const auto last_block = static_cast<double>(std::reduce(counts.begin(), counts.end()) - 1);
    std::int64_t inputs = 64;
    double number = 0;
    for (std::size_t stage = 0; stage < counts.size(); ++stage) {
      const ResnetStride stride = ResnetStride::of_stage(stage, spec_.output_stride);
      Graph blocks;
      for (std::int64_t index = 0; index < counts.at(stage); ++index) {
        blocks.then(block(inputs, std::int64_t{64} << stage, index == 0 ? stride : stride.of_later_blocks(),
                          spec_.drop_path * number++ / last_block));
      }
      net.then(cat("layer", stage + 1), std::move(blocks));
      features.push_back({.edge = net.outputs[0],
                          .channels = inputs,
                          .stride = std::min(std::int64_t{4} << stage, spec_.output_stride)});
    }
    return {std::move(net), features};
  }

 private:
  static LayerPtr conv(std::int64_t inputs, std::int64_t outputs, std::int64_t kernel, std::int64_t stride = 1,
                       std::int64_t dilation = 1, std::int64_t groups = 1) {
    return make_convolution(2, inputs, outputs,
                            {.kernel = kernel,
                             .stride = stride,
                             .padding = dilation * (kernel / 2),
                             .bias = false,
                             .dilation = dilation,
                             .groups = groups});
  }

  BatchNorm norm(std::int64_t channels) const { return BatchNorm(channels, spec_.norm_momentum, spec_.norm_eps); }

  void add_stem(Graph& net, std::int64_t channels) const {
    if (spec_.is_variant_d) {
      Graph stem;
      stem.then(conv(channels, 32, 3, 2))
          .then(norm(32))
          .then(Relu())
          .then(conv(32, 32, 3))
          .then(norm(32))
          .then(Relu())
          .then(conv(32, 64, 3));
      net.then("conv1", std::move(stem));
    } else {
      net.then("conv1", conv(channels, 64, 7, 2));
    }
    net.then("bn1", norm(64)).then("relu", Relu()).then("maxpool", MaxPool2d(3, 2, 1));
  }

  static LayerPtr shortcut_pool(const ResnetStride& step) {
    const auto average = [](std::int64_t kernel, std::int64_t stride) {
      return Function("avg_pool",
                      cat("nn.AvgPool2d(", kernel, ", ", stride, ", ceil_mode=True, count_include_pad=False)"),
                      [=](const Tensors& x) { return at::avg_pool2d(x[0], kernel, stride, 0, true, false); });
    };
    if (step.dilation == 1) return std::make_unique<Function>(average(step.stride, step.stride));
    auto padded = std::make_unique<Graph>();
    padded->then(same_padding(2, 1)).then(average(2, 1));
    return padded;
  }

  Graph shortcut(std::int64_t inputs, std::int64_t outputs, const ResnetStride& step) const {
    Graph graph;
    if (spec_.is_variant_d) graph.then(shortcut_pool(step));
    graph.then(conv(inputs, outputs, 1, spec_.is_variant_d ? 1 : step.stride)).then(norm(outputs));
    return graph;
  }

  /// It sets `channels` to those of its output.
  Graph block(std::int64_t& channels, std::int64_t planes, const ResnetStride& step, double drop_path) const {
    const std::int64_t inputs = std::exchange(channels, spec_.has_bottlenecks() ? 4 * planes : planes);
    Graph graph;
    if (spec_.has_bottlenecks()) {
      const std::int64_t width = planes * spec_.width_per_group / 64 * spec_.groups;
      graph.then("conv1", conv(inputs, width, 1)).then("bn1", norm(width)).then("relu1", Relu());
      graph.then("conv2", conv(width, width, 3, step.stride, step.first_dilation, spec_.groups))
          .then("bn2", norm(width))
          .then("relu2", Relu());
      graph.then("conv3", conv(width, channels, 1)).then("bn3", norm(channels));
    } else {
      graph.then("conv1", conv(inputs, planes, 3, step.stride, step.first_dilation))
          .then("bn1", norm(planes))
          .then("relu1", Relu());
      graph.then("conv2", conv(planes, planes, 3, 1, step.dilation)).then("bn2", norm(planes));
    }
    if (drop_path > 0) graph.then("drop_path", DropPath(drop_path));
    const std::string branch = graph.outputs[0];
    const bool projects = step.stride != 1 || inputs != channels;
    if (projects) graph.add("downsample", shortcut(inputs, channels, step), {"input"});
    graph.add("add", Add(), {branch, projects ? "downsample" : "input"}).then("relu", Relu());
    return graph;
  }

  const ResnetSpec& spec_;
};

}  // namespace

ResnetStride ResnetStride::of_stage(std::size_t stage, std::int64_t output_stride) {
  const std::int64_t dilation = (std::int64_t{4} << stage) / output_stride;
  if (dilation > 1) return {.first_dilation = dilation / 2, .dilation = dilation};
  return {.stride = stage > 0 ? 2 : 1};
}

ImageBackbone resnet_backbone(const ResnetSpec& spec, std::int64_t channels) {
  return ResnetBuilder(spec).build(channels);
}

void initialize_by_fan_out(Graph& graph, RandomKey key) {
  for (const auto& [path, layer] : all_layers(graph)) {
    const auto* affine = dynamic_cast<AffineLayer*>(layer);
    if (affine != nullptr && affine->weight.dim() == 4) {
      kernels::fill_normal(affine->weight, key.with(path), std::sqrt(2 / affine->fan_out()));
    }
  }
}

}  // namespace trainctl
