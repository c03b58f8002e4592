#pragma once

#include "nn/graph.h"

namespace trainctl {

/// An edge of a backbone's graph that holds [samples, channels, height, width].
struct FeatureMap {
  std::string edge;  ///< One inside a nested graph has that step's name before it: `stages.2`.
  std::int64_t channels = 0;
  std::int64_t stride = 1;  ///< Pixels of the image for one of its own.
};

/// From images to feature maps, the finest first. The graph's output is the last.
struct ImageBackbone {
  Graph graph;
  std::vector<FeatureMap> features;

  /// Lists the output of a stage, in place of the last feature unless the stage has a stride.
  void note_stage(std::string edge, std::int64_t channels, std::int64_t stride);
};

/// Makes the features edges of the graph itself, and its outputs. Layers after the last are left out.
ImageBackbone with_features_as_outputs(ImageBackbone backbone);

/// The nearest multiple of 8, or the next one if that is less than `least_share` of `channels`.
std::int64_t rounded_channels(double channels, double least_share = 0.9);

/// Global pooling, dropout and a linear layer.
struct PooledHead {
  std::string name;  ///< Of the linear layer.
  std::int64_t outputs = 0;
  bool pools_by_maximum = false;
  double dropout = 0;

  LayerPtr pooling() const;
};

Graph with_head(ImageBackbone backbone, const PooledHead& head);

}  // namespace trainctl
