#include "models/vision/vit_small.h"

#include "base/error.h"
#include "models/vision/vit_network.h"
#include "nn/layers/activation.h"
#include "nn/layers/norm_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {
namespace {

constexpr std::int64_t patch = 16;
constexpr std::int64_t width = 384;

/// Each patch by row, column and channel.
Tensor patches_of(const Tensors& images) {
  return images[0]
      .unflatten(3, {-1, patch})
      .unflatten(2, {-1, patch})
      .permute({0, 2, 4, 3, 5, 1})
      .flatten(3)
      .flatten(1, 2);
}

Graph vit_block(double dropout) {
  Graph graph;
  graph.then("0.norm", LayerNorm(width))
      .then("0.fn.to_qkv", Linear(width, 3 * width, false))
      .then("0.fn.attend", Attention({.heads = 6}))
      .then("0.fn.to_out.0", Linear(width, width))
      .then("0.fn.to_out.1", Dropout(dropout))
      .add("add1", Add(), {"0.fn.to_out.1", "input"});
  Graph mlp;
  mlp.then(Linear(width, 4 * width))
      .then(activation_layer(Activation::gelu))
      .then(Dropout(dropout))
      .then(Linear(4 * width, width))
      .then(Dropout(dropout));
  graph.then("1.norm", LayerNorm(width)).then("1.fn.net", std::move(mlp)).add("add2", Add(), {"1.fn.net", "add1"});
  return graph;
}

}  // namespace

GraphModel::Network VitSmall::network(const DataInfo& data, std::int64_t outputs) const {
  const std::vector<std::int64_t>& shape = data.input_shape;
  const std::int64_t inputs = image_channels(data, key, patch);
  if (channels.value_or(inputs) != inputs) {
    throw BadKey("channels", "the images have shape ", shape_text(shape), "; leave it out");
  }
  // As in vit_pytorch, smaller images take the first positions.
  const std::int64_t side = image_size.value_or(shape[1]);
  if (side < shape[1]) {
    throw BadKey("image_size", "the images have shape ", shape_text(shape), "; raise it, or leave it out");
  }
  count_patches(shape, patch);

  auto net = std::make_unique<Graph>();
  net->then("to_patch_embedding.0", Function("patches", "", patches_of))
      .then("to_patch_embedding.1", Linear(patch * patch * inputs, width))
      .then("cls_token", ClassToken(width))
      .then("pos_embedding", AddedParameter({1, count_patches({inputs, side, side}, patch) + 1, width}))
      .then("dropout", Dropout(embedding_dropout));
  for (int index = 0; index < 12; ++index) net->then(cat("transformer.layers.", index), vit_block(dropout));
  net->then("pool", FirstPosition()).then("mlp_head.0", LayerNorm(width)).then("mlp_head.1", Linear(width, outputs));
  return {std::move(net), {outputs}};
}

}  // namespace trainctl
