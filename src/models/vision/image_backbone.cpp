#include "models/vision/image_backbone.h"

#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {

Graph with_head(ImageBackbone backbone, const PooledHead& head) {
  Graph net = std::move(backbone.graph);
  if (head.pools_by_maximum) {
    net.then("pool", Function("adaptive_max_pool", "nn.AdaptiveMaxPool2d(1)",
                              [](const Tensors& x) { return x[0].amax({2, 3}, true); }));
  } else {
    net.then("pool", AdaptiveAvgPool2d(1));
  }
  net.then("flatten", Flatten());
  if (head.dropout > 0) net.then("dropout", Dropout(head.dropout));
  net.then(head.name, Linear(backbone.features.back().channels, head.outputs));
  return net;
}

}  // namespace trainctl
