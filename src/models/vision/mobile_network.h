#pragma once

#include "models/vision/image_backbone.h"

namespace trainctl {

enum class MobileBlock : std::uint8_t {
  plain,      ///< One convolution.
  separable,  ///< A depthwise convolution, and one of 1 by 1.
  inverted,   ///< MBConv: widens, convolves depthwise, and narrows.
  fused       ///< Fused-MBConv: one convolution does the first two.
};

enum class MobileActivation : std::uint8_t { relu, relu6, silu, hard_swish };

/// Blocks that are alike. Only the first has the stride.
struct MobileGroup {
  MobileBlock block = MobileBlock::inverted;
  std::int64_t repeats = 1;
  std::int64_t kernel = 3;
  std::int64_t stride = 1;
  double expansion = 1;
  std::int64_t outputs = 0;
  bool excites = false;   ///< Whether it has squeeze-and-excitation.
  bool has_relu = false;  ///< In place of the network's activation.
};

using MobileStage = std::vector<MobileGroup>;

/// EfficientNet (Tan and Le, 2019 and 2021) and MobileNetV3 (Howard and others, 2019) are stacks of the same blocks.
struct MobileSpec {
  std::vector<MobileStage> stages;
  std::int64_t stem_width = 32;
  std::int64_t head_width = 1280;
  MobileActivation activation = MobileActivation::silu;
  /// MobileNetV3 has another squeeze-and-excitation, and pools before its last convolution.
  bool is_mobilenet = false;
  /// As weights that were trained in TensorFlow need.
  bool has_same_padding = false;

  double drop_path = 0;
  double norm_momentum = 0.1;
  double norm_eps = 1e-5;
};

/// With timm's names.
ImageBackbone mobile_backbone(const MobileSpec& spec, std::int64_t channels);
Graph with_mobile_head(ImageBackbone backbone, const MobileSpec& spec, const PooledHead& head);
void initialize_mobile_network(Graph& graph, RandomKey key);

Graph squeeze_and_excite(std::int64_t channels, std::int64_t narrow, LayerPtr activation, LayerPtr gate);

}  // namespace trainctl
