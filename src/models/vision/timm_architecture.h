#pragma once

#include <variant>

#include "models/vision/convnext_network.h"
#include "models/vision/mobile_network.h"
#include "models/vision/resnet_network.h"
#include "models/vision/timm.h"
#include "models/vision/vit_network.h"

namespace trainctl {

/// What may differ between two networks of one name.
struct TimmOptions {
  std::vector<std::int64_t> input_shape;  ///< Only a transformer reads more than the channels.
  double drop_path = 0;
  double dropout = 0;
  std::optional<GlobalPool> pool;
  std::optional<double> norm_momentum;
  std::optional<double> norm_eps;
  std::int64_t output_stride = 32;  ///< For a ResNet.
};

/// What one of timm's names stands for.
struct TimmArchitecture {
  std::string usual_tag;  ///< Empty if timm has no weights for it.
  std::variant<ResnetSpec, ConvnextSpec, MobileSpec, VitSpec> spec;
  std::int64_t image_size = 0;  ///< Of a transformer.

  template <class Spec>
  bool is() const {
    return std::holds_alternative<Spec>(spec);
  }
  bool has_batch_norm() const { return is<ResnetSpec>() || is<MobileSpec>(); }
  bool has_same_padding() const { return is<MobileSpec>() && std::get<MobileSpec>(spec).has_same_padding; }
  bool can_pool(GlobalPool pool) const { return pool != (is<VitSpec>() ? GlobalPool::max : GlobalPool::token); }

  /// The fewest pixels that an image may be high and wide.
  std::int64_t least_side() const;
  /// The name of its last layer.
  std::string head() const;
  /// timm's arguments for it, where they are not the defaults of its ResNet and VisionTransformer.
  Node arguments() const;

  /// Not for a transformer.
  ImageBackbone backbone(const TimmOptions& options) const;
  Graph classifier(const TimmOptions& options, std::int64_t outputs) const;
  /// Replaces PyTorch's default values, as timm does.
  void initialize(Graph& graph, RandomKey key) const;
};

}  // namespace trainctl
