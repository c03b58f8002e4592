#include "models/vision/resnet_cifar.h"

#include "nn/graph.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {
namespace {

Conv2d conv(std::int64_t inputs, std::int64_t outputs, std::int64_t kernel = 3, std::int64_t stride = 1) {
  return {inputs, outputs, {.kernel = kernel, .stride = stride, .padding = kernel / 2, .bias = false}};
}

/// A block that widens its input also halves its height and width.
Graph basic_block(std::int64_t inputs, std::int64_t outputs) {
  const std::int64_t stride = inputs == outputs ? 1 : 2;
  Graph block;
  block.then("conv1", conv(inputs, outputs, 3, stride)).then("bn1", BatchNorm(outputs)).then("relu1", Relu());
  block.then("conv2", conv(outputs, outputs)).then("bn2", BatchNorm(outputs));
  if (stride == 2) {
    Graph shortcut;
    shortcut.then(conv(inputs, outputs, 1, stride)).then(BatchNorm(outputs));
    block.add("shortcut", std::move(shortcut), {"input"});
  }
  block.add("add", Add(), {"bn2", stride == 2 ? "shortcut" : "input"}).then("relu2", Relu());
  return block;
}

void add_resnet_9(Graph& net, std::int64_t channels) {
  Graph body;
  const auto widen_to = [&](std::int64_t width) -> Graph& {
    return body.then(conv(std::exchange(channels, width), width)).then(BatchNorm(width, 0.9)).then(Relu());
  };
  widen_to(64);
  widen_to(128).then(MaxPool2d(2)).then(basic_block(128, 128));
  widen_to(256).then(MaxPool2d(2));
  widen_to(256).then(MaxPool2d(2)).then(basic_block(256, 256));
  net.then("body", std::move(body));
}

void add_three_stages(Graph& net, std::int64_t channels, int blocks_per_stage) {
  Graph blocks;
  std::int64_t inputs = 16;
  for (const std::int64_t width : {16, 32, 64}) {
    for (int i = 0; i < blocks_per_stage; ++i) blocks.then(basic_block(std::exchange(inputs, width), width));
  }
  net.then("conv", conv(channels, 16)).then("bn", BatchNorm(16)).then("relu", Relu()).then("blocks", std::move(blocks));
}

}  // namespace

GraphModel::Network ResnetCifar::network(const DataInfo& data, std::int64_t outputs) const {
  const bool is_resnet_9 = model_name == CifarResnet::resnet_9;
  Graph net;
  if (is_resnet_9) {
    add_resnet_9(net, image_channels(data, "resnet_9", 8));
  } else {
    add_three_stages(net, image_channels(data, key, 1), model_name == CifarResnet::resnet_20 ? 3 : 9);
  }
  net.then("pool", AdaptiveAvgPool2d(1)).then("flatten", Flatten()).then("fc", Linear(is_resnet_9 ? 256 : 64, outputs));
  return {std::make_unique<Graph>(std::move(net)), {outputs}};
}

}  // namespace trainctl
