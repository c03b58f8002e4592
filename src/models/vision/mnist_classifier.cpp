#include "models/vision/mnist_classifier.h"

#include "nn/graph.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {

GraphModel::Network MnistClassifier::network(const DataInfo& data, std::int64_t outputs) const {
  Graph net;
  net.then("conv1", Conv2d(image_channels(data, key, 5), 16)).then("relu1", Relu());
  net.then("conv2", Conv2d(16, 32)).then("bn", BatchNorm(32)).then("relu2", Relu());
  net.then("pool", AdaptiveAvgPool2d(4)).then("flatten", Flatten());
  net.then("fc1", Linear(512, 32)).then("relu3", Relu()).then("fc2", Linear(32, outputs));
  return {std::make_unique<Graph>(std::move(net)), {outputs}};
}

}  // namespace trainctl
