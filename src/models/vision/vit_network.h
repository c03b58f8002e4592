#pragma once

#include "nn/graph.h"

namespace trainctl {

struct VitSpec {
  std::int64_t width = 0;
  std::int64_t depth = 0;
  std::int64_t heads = 0;
  std::int64_t patch = 16;
  double drop_path = 0;
};

struct VitHead {
  std::int64_t width = 0;
  std::int64_t outputs = 0;
  bool pools_by_average = false;
  double dropout = 0;
};

/// How many patches images of this shape have. Throws BadKey unless they are squares of whole patches.
std::int64_t count_patches(const std::vector<std::int64_t>& shape, std::int64_t patch);

/// timm's VisionTransformer up to its last block: a vector for the class token, and one for each patch.
Graph vit_backbone(const VitSpec& spec, const std::vector<std::int64_t>& shape);
void add_vit_head(Graph& net, const VitHead& head);

}  // namespace trainctl
