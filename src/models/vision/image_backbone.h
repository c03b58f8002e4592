#pragma once

#include "nn/graph.h"

namespace trainctl {

/// An edge of a backbone's graph that holds [samples, channels, height, width].
struct FeatureMap {
  std::string edge;
  std::int64_t channels = 0;
  std::int64_t stride = 1;  ///< Pixels of the image for one of its own.
};

/// From images to feature maps, the finest first. The graph's output is the last.
struct ImageBackbone {
  Graph graph;
  std::vector<FeatureMap> features;
};

/// Global pooling, dropout and a linear layer.
struct PooledHead {
  std::string name;  ///< Of the linear layer.
  std::int64_t outputs = 0;
  bool pools_by_maximum = false;
  double dropout = 0;
};

Graph with_head(ImageBackbone backbone, const PooledHead& head);

}  // namespace trainctl
