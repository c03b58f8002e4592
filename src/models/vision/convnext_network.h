#pragma once

#include <array>

#include "models/vision/image_backbone.h"

namespace trainctl {

/// One convolution of 4 by 4, or two of 3 by 3. The first of the tiered ones has half the channels.
enum class ConvnextStem : std::uint8_t { patch, overlap, overlap_tiered };

struct ConvnextSpec {
  std::array<std::int64_t, 4> depths = {};
  std::int64_t width = 0;  ///< Of the first stage. Each doubles it.
  /// Whether the MLP's weights are stored as convolutions of 1 by 1.
  bool has_conv_mlp = false;
  /// V2 has global response normalisation in place of LayerScale.
  bool is_v2 = false;
  ConvnextStem stem = ConvnextStem::patch;
  double drop_path = 0;
};

/// ConvNeXt (Liu and others, 2022), with timm's names.
ImageBackbone convnext_backbone(const ConvnextSpec& spec, std::int64_t channels);
Graph with_convnext_head(ImageBackbone backbone, const PooledHead& head);
void initialize_convnext(Graph& graph, RandomKey key);

}  // namespace trainctl
