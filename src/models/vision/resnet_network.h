#pragma once

#include "models/vision/image_backbone.h"

namespace trainctl {

struct ResnetSpec {
  std::int64_t depth = 18;
  std::int64_t groups = 1;
  std::int64_t width_per_group = 64;
  /// ResNet-D (He and others, 2019): three small convolutions open it, and shortcuts average before they project.
  bool is_variant_d = false;

  double drop_path = 0;
  double norm_momentum = 0.1;
  double norm_eps = 1e-5;
  std::int64_t output_stride = 32;

  bool has_bottlenecks() const { return depth != 18 && depth != 34; }
};

/// How a block steps over its input. Beyond the output stride a stage dilates its convolutions in place of striding.
/// So it computes what it did, at every pixel.
struct ResnetStride {
  std::int64_t stride = 1;
  std::int64_t first_dilation = 1;  ///< Up to the convolution that would have had the stride.
  std::int64_t dilation = 1;

  /// For the first block of a stage.
  static ResnetStride of_stage(std::size_t stage, std::int64_t output_stride);
  ResnetStride of_later_blocks() const { return {.first_dilation = dilation, .dilation = dilation}; }
};

/// With the names that torchvision and timm share.
ImageBackbone resnet_backbone(const ResnetSpec& spec, std::int64_t channels);

/// Draws each convolution's weights with a variance of 2 over its fan-out, as both do.
void initialize_by_fan_out(Graph& graph, RandomKey key);

}  // namespace trainctl
