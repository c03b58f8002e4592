#include "models/text/gpt2.h"

#include <cmath>

#include "nn/graph.h"
#include "nn/layers/norm_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/token_prediction.h"
#include "nn/transformer/padding.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {
namespace {

Graph block(const Gpt2Config& config, std::int64_t index) {
  const std::int64_t width = config.n_embd;
  const std::int64_t head_width = width / config.n_head;
  const std::int64_t inner = config.n_inner.value_or(4 * width);
  double scale = config.scale_attn_weights ? 1 / std::sqrt(static_cast<double>(head_width)) : 1;
  if (config.scale_attn_by_inverse_layer_idx) scale /= static_cast<double>(index + 1);

  Graph graph;
  graph.then("ln_1", LayerNorm(width, config.layer_norm_epsilon))
      .then("attn.c_attn", Linear::transposed(width, 3 * width))
      .then("attn.attention",
            Attention({.heads = config.n_head, .dropout = config.attn_pdrop, .causal = true, .scale = scale}))
      .then("attn.c_proj", Linear::transposed(width, width))
      .then("attn.resid_dropout", Dropout(config.resid_pdrop))
      .add("add1", Add(), {"input", "attn.resid_dropout"});
  graph.then("ln_2", LayerNorm(width, config.layer_norm_epsilon))
      .then("mlp.c_fc", Linear::transposed(width, inner))
      .then("mlp.act", activation_layer(config.activation_function))
      .then("mlp.c_proj", Linear::transposed(inner, width))
      .then("mlp.dropout", Dropout(config.resid_pdrop))
      .add("add2", Add(), {"add1", "mlp.dropout"});
  return graph;
}

}  // namespace

void Gpt2Config::describe(Fields& f) {
  f("n_layer", n_layer, "Number of blocks.", depth);
  f("n_head", n_head, "Attention heads.", size);
  f("n_embd", n_embd, "Width.", size);
  f("n_inner", n_inner, "Width inside a block's MLP. Default: 4 times n_embd.", size);
  f("n_positions", n_positions, "The most tokens that it takes.", size);
  f("activation_function", activation_function, "In the MLP.");
  f("attn_pdrop", attn_pdrop, "Dropout on attention weights.", share);
  f("embd_pdrop", embd_pdrop, "Dropout on the embeddings.", share);
  f("resid_pdrop", resid_pdrop, "Dropout on what a block adds.", share);
  f("layer_norm_epsilon", layer_norm_epsilon, "Added to the variance.", {.above = 0});
  f("scale_attn_weights", scale_attn_weights, "Divide scores by the root of a head's width.");
  f("scale_attn_by_inverse_layer_idx", scale_attn_by_inverse_layer_idx, "Also divide them by the block's number.");
  f("tie_word_embeddings", tie_word_embeddings, "The last layer uses the embedding's weight.");
  TransformerConfig::describe(f);
  f.pass_over({"n_ctx", "pad_token_id", "reorder_and_upcast_attn", "summary_activation", "summary_first_dropout",
               "summary_proj_to_labels", "summary_type", "summary_use_proj"});
}

void Gpt2Config::resolve(Checker& check) {
  TransformerConfig::resolve(check);
  require_division(check, "n_head", n_head, "n_embd", n_embd);
}

Graph Gpt2::network(const TransformerConfig& settings, std::int64_t outputs) const {
  const auto& config = static_cast<const Gpt2Config&>(settings);
  const Embedding tokens(outputs, config.n_embd);
  Graph net;
  net.then("transformer.wte", tokens)
      .then("transformer.wpe", Positions(config.n_positions, config.n_embd))
      .then("unpadded", DropPadding())
      .then("transformer.drop", Dropout(config.embd_pdrop));
  for (std::int64_t index = 0; index < config.n_layer; ++index) {
    net.then(cat("transformer.h.", index), recomputed_if(gradient_checkpointing, block(config, index)));
  }
  net.then("padded", RestorePadding())
      .then("scored", ScoredRows())
      .then("transformer.ln_f", LayerNorm(config.n_embd, config.layer_norm_epsilon));
  net.then("lm_head",
           config.tie_word_embeddings ? Linear(tokens.weight, Tensor()) : Linear(config.n_embd, outputs, false));
  return net;
}

/// What the blocks add is made smaller, so that its sum does not grow with the depth.
double Gpt2::init_std(const std::string& name, const TransformerConfig& config) const {
  const auto additions = static_cast<double>(2 * static_cast<const Gpt2Config&>(config).n_layer);
  return config.initializer_range / (name.ends_with("c_proj.weight") ? std::sqrt(additions) : 1);
}

}  // namespace trainctl
