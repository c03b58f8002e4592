#include <ATen/ops/cat.h>

#include "config/checker.h"
#include "models/vision/transformers/image_config.h"
#include "models/vision/vit_network.h"
#include "nn/layers/activation.h"
#include "nn/layers/image_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {
namespace {

/// What ViT and DINOv2 share.
struct PatchTransformerConfig : ImageConfig {
  std::int64_t hidden_size = 768;
  std::int64_t num_hidden_layers = 12;
  std::int64_t num_attention_heads = 12;
  Activation hidden_act = Activation::gelu;
  double hidden_dropout_prob = 0;
  double attention_probs_dropout_prob = 0;
  double layer_norm_eps = 1e-12;
  std::int64_t image_size = 224;
  std::int64_t patch_size = 16;
  bool qkv_bias = true;

  void describe(Fields& f) override {
    f("hidden_size", hidden_size, "Width of each position.", {.min = 1, .max = 1e5});
    f("num_hidden_layers", num_hidden_layers, "Number of blocks.", {.min = 1, .max = 1e3});
    f("num_attention_heads", num_attention_heads, "Heads of attention.", {.min = 1});
    f("hidden_act", hidden_act, "The MLP's activation.");
    f("hidden_dropout_prob", hidden_dropout_prob, "Dropout on embeddings and branches.", {.min = 0, .below = 1});
    f("attention_probs_dropout_prob", attention_probs_dropout_prob, "Dropout in attention.", {.min = 0, .below = 1});
    f("layer_norm_eps", layer_norm_eps, "Added to the variance.", {.above = 0});
    f("image_size", image_size, "The side of the images that the stored positions are for.", {.min = 1});
    f("patch_size", patch_size, "The side of a patch.", {.min = 1, .max = 1e3});
    f("qkv_bias", qkv_bias, "Queries, keys and values have a bias.");
    ImageConfig::describe(f);
  }

  void resolve(Checker& check) override {
    if (num_attention_heads > 0 && hidden_size % num_attention_heads != 0) {
      check.fail("num_attention_heads", "must divide hidden_size");
    }
  }

  void adapt_to_images(Node& config, const std::vector<std::int64_t>& shape) const override {
    ImageConfig::adapt_to_images(config, shape);
    config.set("image_size", Node::scalar(cat(shape[1])));
  }

 protected:
  virtual Graph block() const = 0;

  LayerNorm norm() const { return LayerNorm(hidden_size, layer_norm_eps); }

  /// Up to the last block.
  Graph encoder(const ImageClassifierOptions& options) const {
    const std::int64_t positions = count_patches(options.input_shape, patch_size) + 1;
    const std::string prefix = names().base_prefix;
    const Conv2dOptions patches{.kernel = patch_size, .stride = patch_size};
    Graph net;
    net.then(prefix + "embeddings.patch_embeddings.projection", Conv2d(options.input_shape[0], hidden_size, patches))
        .then(prefix + "embeddings.flatten", patches_to_positions())
        .then(prefix + "embeddings.cls_token", ClassToken(hidden_size))
        .then(prefix + "embeddings.position_embeddings", AddedParameter({1, positions, hidden_size}))
        .then(prefix + "embeddings.dropout", Dropout(hidden_dropout_prob));
    for (std::int64_t index = 0; index < num_hidden_layers; ++index) {
      net.then(cat(prefix, "encoder.layer.", index), recomputed_if(options.gradient_checkpointing, block()));
    }
    return net;
  }

  void add_attention(Graph& graph) const {
    const std::vector<std::string> input = graph.outputs;
    const std::vector<std::string> parts = {"attention.attention.query", "attention.attention.key",
                                            "attention.attention.value"};
    for (const std::string& part : parts) graph.add(part, Linear(hidden_size, hidden_size, qkv_bias), input);
    graph
        .add("attention.attend", Attention({.heads = num_attention_heads, .dropout = attention_probs_dropout_prob}),
             parts)
        .then("attention.output.dense", Linear(hidden_size, hidden_size))
        .then("attention.output.dropout", Dropout(hidden_dropout_prob));
  }
};

struct VitConfig final : PatchTransformerConfig {
  static constexpr std::string_view key = "vit";
  static constexpr std::string_view summary = "The vision transformer.";

  std::int64_t intermediate_size = 3072;

  void describe(Fields& f) override {
    f("intermediate_size", intermediate_size, "Width inside the MLP.", {.min = 1, .max = 1e6});
    PatchTransformerConfig::describe(f);
  }

  Names names() const override { return {"ViTForImageClassification", "vit.", "classifier", "ViT"}; }

  Graph classifier(const ImageClassifierOptions& options) const override {
    Graph net = encoder(options);
    net.then("pool", FirstPosition())
        .then("vit.layernorm", norm())
        .then("classifier", Linear(hidden_size, options.outputs));
    return net;
  }

 private:
  Graph block() const override {
    Graph graph;
    add_attention(graph.then("layernorm_before", norm()));
    graph.add("add1", Add(), {graph.outputs[0], "input"})
        .then("layernorm_after", norm())
        .then("intermediate.dense", Linear(hidden_size, intermediate_size))
        .then("intermediate.activation", activation_layer(hidden_act))
        .then("output.dense", Linear(intermediate_size, hidden_size))
        .then("output.dropout", Dropout(hidden_dropout_prob))
        .add("add2", Add(), {"output.dropout", "add1"});
    return graph;
  }
};

struct Dinov2Config final : PatchTransformerConfig {
  static constexpr std::string_view key = "dinov2";
  static constexpr std::string_view summary = "DINOv2.";

  double mlp_ratio = 4;
  double layerscale_value = 1;
  double drop_path_rate = 0;
  bool use_swiglu_ffn = false;

  Dinov2Config() {
    layer_norm_eps = 1e-6;
    patch_size = 14;
  }

  void describe(Fields& f) override {
    f("mlp_ratio", mlp_ratio, "Width inside the MLP, over hidden_size.", {.min = 1, .max = 100});
    f("layerscale_value", layerscale_value, "What LayerScale starts at.");
    f("drop_path_rate", drop_path_rate, "How often each branch is skipped for a sample.", {.min = 0, .below = 1});
    f("use_swiglu_ffn", use_swiglu_ffn, "The MLP is a gated unit, as in the giant model.");
    PatchTransformerConfig::describe(f);
  }

  Names names() const override { return {"Dinov2ForImageClassification", "dinov2.", "classifier", "Bit"}; }

  Graph classifier(const ImageClassifierOptions& options) const override {
    const auto token_and_mean = [](const Tensors& x) {
      return at::cat({x[0].select(1, 0), x[0].slice(1, 1).mean(1)}, 1);
    };
    Graph net = encoder(options);
    net.then("dinov2.layernorm", norm())
        .then("pool", Function("token_and_mean", "", token_and_mean))
        .then("classifier", Linear(2 * hidden_size, options.outputs));
    return net;
  }

  void adapt_to_images(Node& config, const std::vector<std::int64_t>& shape) const override {
    PatchTransformerConfig::adapt_to_images(config, shape);
    config.set("use_mask_token", Codec<bool>::write(false));  // Only pretraining reads that tensor.
  }

 private:
  void add_mlp(Graph& graph) const {
    const auto inner = static_cast<std::int64_t>(static_cast<double>(hidden_size) * mlp_ratio);
    if (use_swiglu_ffn) {
      const std::int64_t gated = ((inner * 2 / 3) + 7) / 8 * 8;
      graph.then("mlp.weights_in", Linear(hidden_size, 2 * gated))
          .then("mlp.glu", glu_layer(Activation::silu))
          .then("mlp.weights_out", Linear(gated, hidden_size));
    } else {
      graph.then("mlp.fc1", Linear(hidden_size, inner))
          .then("mlp.activation", activation_layer(hidden_act))
          .then("mlp.fc2", Linear(inner, hidden_size));
    }
  }

  Graph block() const override {
    Graph graph;
    add_attention(graph.then("norm1", norm()));
    graph.then("layer_scale1.lambda1", LayerScale(hidden_size, layerscale_value))
        .then("drop_path1", DropPath(drop_path_rate))
        .add("add1", Add(), {"drop_path1", "input"});
    add_mlp(graph.then("norm2", norm()));
    graph.then("layer_scale2.lambda1", LayerScale(hidden_size, layerscale_value))
        .then("drop_path2", DropPath(drop_path_rate))
        .add("add2", Add(), {"drop_path2", "add1"});
    return graph;
  }
};

}  // namespace

Kind vit_config_kind() { return kind<VitConfig>(); }
Kind dinov2_config_kind() { return kind<Dinov2Config>(); }

}  // namespace trainctl
