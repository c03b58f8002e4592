#pragma once

#include "core/data_info.h"
#include "models/vision/named_backbone.h"
#include "nn/graph.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {

// What segmenters and detectors are built from.

/// Throws BadKey with the path `key`.
std::unique_ptr<NamedBackbone> backbone_named(const std::string& key, const std::string& name, bool is_pretrained,
                                              const Assets* stored);

/// Makes it the graph's first step. The features that are returned name the graph's own edges.
std::vector<FeatureMap> add_backbone(Graph& graph, ImageBackbone backbone);

/// A convolution that keeps the size under stride 1, batch norm, and ReLU.
Graph conv_bn_relu(std::int64_t inputs, std::int64_t outputs, Conv2dOptions options = {});

/// From [samples, priors x length, height, width] to [samples, height x width x priors, length].
LayerPtr prior_rows_layer(std::int64_t length);

/// Throws BadKey for boxes, and for targets that are not one for each pixel.
void require_pixel_targets(const DataInfo& data);
void require_box_targets(const DataInfo& data);

}  // namespace trainctl
