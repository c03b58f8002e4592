#include "models/vision/vit_network.h"

#include <ATen/ops/cat.h>

#include "base/error.h"
#include "kernels/random_fill.h"
#include "nn/layers/activation.h"
#include "nn/layers/image_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {
namespace {

constexpr double norm_eps = 1e-6;

/// Puts learned vectors, which have the layer's own name, before the positions.
class RegisterTokens final : public Layer {
 public:
  RegisterTokens(std::int64_t count, std::int64_t width) : values_(new_parameter({1, count, width})) {}

  std::string kind() const override { return "positions"; }
  Tensors forward(const Tensors& inputs, const Context& /*context*/) override {
    return {at::cat({values_.expand({inputs[0].size(0), -1, -1}), inputs[0]}, 1)};
  }
  std::vector<OwnTensor> tensors() const override { return {{"", values_}}; }
  void initialize(RandomKey key) override { kernels::fill_normal(values_, key, 1); }

 private:
  Tensor values_;
};

Graph block(const VitSpec& spec, double drop_path) {
  const std::int64_t width = spec.width;
  Graph graph;
  graph.then("norm1", LayerNorm(width, norm_eps))
      .then("attn.qkv", Linear(width, 3 * width))
      .then("attn.attention", Attention({.heads = spec.heads}))
      .then("attn.proj", Linear(width, width));
  if (spec.layer_scale) graph.then("ls1.gamma", LayerScale(width, *spec.layer_scale));
  graph.then("drop_path1", DropPath(drop_path)).add("add1", Add(), {"input", "drop_path1"});
  graph.then("norm2", LayerNorm(width, norm_eps))
      .then("mlp.fc1", Linear(width, 4 * width))
      .then("mlp.act", activation_layer(Activation::gelu))
      .then("mlp.fc2", Linear(4 * width, width));
  if (spec.layer_scale) graph.then("ls2.gamma", LayerScale(width, *spec.layer_scale));
  graph.then("drop_path2", DropPath(drop_path)).add("add2", Add(), {"add1", "drop_path2"});
  return graph;
}

}  // namespace

std::int64_t count_patches(const std::vector<std::int64_t>& shape, std::int64_t patch) {
  if (shape[1] != shape[2] || shape[1] % patch != 0) {
    throw BadKey("", "takes squares whose side is a multiple of ", patch, ", but the images have shape ",
                 shape_text(shape), "; set the data's crop_size");
  }
  return (shape[1] / patch) * (shape[2] / patch);
}

LayerPtr patches_to_positions() {
  return std::make_unique<Function>("transpose", "", [](const Tensors& x) { return x[0].flatten(2).transpose(1, 2); });
}

Graph vit_backbone(const VitSpec& spec, const std::vector<std::int64_t>& shape) {
  const std::int64_t patches = count_patches(shape, spec.patch);
  Graph net;
  net.then("patch_embed.proj", Conv2d(shape[0], spec.width, {.kernel = spec.patch, .stride = spec.patch}))
      .then("patch_embed.flatten", patches_to_positions());
  if (spec.registers > 0) {
    net.then("pos_embed", AddedParameter({1, patches, spec.width}))
        .then("reg_token", RegisterTokens(spec.registers, spec.width))
        .then("cls_token", ClassToken(spec.width));
  } else {
    net.then("cls_token", ClassToken(spec.width)).then("pos_embed", AddedParameter({1, patches + 1, spec.width}));
  }
  for (std::int64_t index = 0; index < spec.depth; ++index) {
    net.then(cat("blocks.", index),
             block(spec, spec.drop_path * static_cast<double>(index) / static_cast<double>(spec.depth - 1)));
  }
  return net;
}

void add_vit_head(Graph& net, const VitHead& head) {
  if (head.pools_by_average) {
    const std::int64_t first_patch = 1 + head.registers;
    net.then("pool", Function("mean", "", [=](const Tensors& x) { return x[0].slice(1, first_patch).mean(1); }));
  } else {
    net.then("pool", FirstPosition());
  }
  net.then(head.pools_by_average ? "fc_norm" : "norm", LayerNorm(head.width, norm_eps))
      .then("head_drop", Dropout(head.dropout))
      .then("head", Linear(head.width, head.outputs));
}

}  // namespace trainctl
