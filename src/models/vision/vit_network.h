#pragma once

#include <optional>

#include "nn/graph.h"

namespace trainctl {

struct VitSpec {
  std::int64_t width = 0;
  std::int64_t depth = 0;
  std::int64_t heads = 0;
  std::int64_t patch = 16;
  double drop_path = 0;
  /// What LayerScale starts at, if the branches have it.
  std::optional<double> layer_scale;
  /// Further learned tokens (Darcet and others, 2023). With them, only the patches have positions.
  std::int64_t registers = 0;
};

struct VitHead {
  std::int64_t width = 0;
  std::int64_t outputs = 0;
  bool pools_by_average = false;
  double dropout = 0;
  std::int64_t registers = 0;
};

/// How many patches images of this shape have. Throws BadKey unless they are squares of whole patches.
std::int64_t count_patches(const std::vector<std::int64_t>& shape, std::int64_t patch);

/// From [samples, width, rows, columns] to [samples, positions, width].
LayerPtr patches_to_positions();

/// timm's VisionTransformer up to its last block: a vector for the class token, each register and each patch.
Graph vit_backbone(const VitSpec& spec, const std::vector<std::int64_t>& shape);
void add_vit_head(Graph& net, const VitHead& head);

}  // namespace trainctl
