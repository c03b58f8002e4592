#include "models/text/llama.h"

#include <cmath>
#include <numbers>

#include "nn/graph.h"
#include "nn/layers/norm_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/token_prediction.h"
#include "nn/transformer/padding.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {
namespace {

/// Llama 3 leaves the fast turns alone, slows the slow ones, and blends those between.
double scaled(double frequency, const RopeSettings& rope) {
  if (rope.method() == RopeType::unscaled) return frequency;
  const double slowed = frequency / rope.factor.value();
  if (rope.method() == RopeType::linear) return slowed;
  const double turns =
      static_cast<double>(rope.original_max_position_embeddings.value()) * frequency / (2 * std::numbers::pi);
  const double low = rope.low_freq_factor.value();
  return std::lerp(slowed, frequency, std::clamp((turns - low) / (rope.high_freq_factor.value() - low), 0.0, 1.0));
}

std::vector<float> rotary_frequencies(const LlamaConfig& config) {
  const Section<RopeSettings>& written = config.rope_scaling ? config.rope_scaling : config.rope_parameters;
  const RopeSettings rope = written ? *written : RopeSettings();
  const auto theta = static_cast<float>(rope.rope_theta.value_or(config.rope_theta));
  std::vector<float> frequencies;
  for (std::int64_t channel = 0; channel < config.head_width(); channel += 2) {
    const float frequency = 1 / std::pow(theta, static_cast<float>(channel) / static_cast<float>(config.head_width()));
    frequencies.push_back(static_cast<float>(scaled(frequency, rope)));
  }
  return frequencies;
}

Graph block(const LlamaConfig& config) {
  const std::int64_t width = config.hidden_size;
  const std::int64_t query_width = config.num_attention_heads * config.head_width();
  const std::int64_t key_width = config.num_key_value_heads.value_or(config.num_attention_heads) * config.head_width();
  const Attention attention({.heads = config.num_attention_heads,
                             .key_heads = config.num_key_value_heads,
                             .dropout = config.attention_dropout,
                             .causal = true,
                             .frequencies = rotary_frequencies(config)});

  Graph graph;
  graph.then("input_layernorm", RmsNorm(width, config.rms_norm_eps))
      .add("self_attn.q_proj", Linear(width, query_width, config.attention_bias), {"input_layernorm"})
      .add("self_attn.k_proj", Linear(width, key_width, config.attention_bias), {"input_layernorm"})
      .add("self_attn.v_proj", Linear(width, key_width, config.attention_bias), {"input_layernorm"})
      .add("self_attn.attention", attention, {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"})
      .then("self_attn.o_proj", Linear(query_width, width, config.attention_bias))
      .add("add1", Add(), {"input", "self_attn.o_proj"});
  graph.then("post_attention_layernorm", RmsNorm(width, config.rms_norm_eps))
      .then("mlp.gate_proj", Linear(width, config.intermediate_size, config.mlp_bias))
      .then("mlp.act_fn", activation_layer(config.hidden_act))
      .add("mlp.up_proj", Linear(width, config.intermediate_size, config.mlp_bias), {"post_attention_layernorm"})
      .add("mlp.gating", Multiply(), {"mlp.act_fn", "mlp.up_proj"})
      .then("mlp.down_proj", Linear(config.intermediate_size, width, config.mlp_bias))
      .add("add2", Add(), {"add1", "mlp.down_proj"});
  return graph;
}

}  // namespace

void RopeSettings::describe(Fields& f) {
  f("rope_type", rope_type, "How the turns are slowed for longer texts.");
  f("type", type, "The older name of rope_type.");
  f("rope_theta", rope_theta, "Replaces the config's own.", {.above = 0});
  f("factor", factor, "How much slower.", {.above = 0});
  f("low_freq_factor", low_freq_factor,
    "For llama3: pairs that turn less often in the original length are slowed in full.");
  f("high_freq_factor", high_freq_factor, "For llama3: pairs that turn more often are left alone.");
  f("original_max_position_embeddings", original_max_position_embeddings, "For llama3: the original length.",
    {.min = 1});
}

void RopeSettings::resolve(Checker& check) {
  if (!check.is_valid("rope_type") || !check.is_valid("type")) return;
  if (factor.has_value() == (method() == RopeType::unscaled)) {
    check.fail("factor", "goes with the rope_type linear or llama3; give both or neither");
  }
  if (method() == RopeType::llama3 &&
      !(low_freq_factor && low_freq_factor < high_freq_factor && original_max_position_embeddings)) {
    check.fail(
        "rope_type",
        "llama3 needs low_freq_factor, a larger high_freq_factor, and original_max_position_embeddings; add them");
  }
}

void LlamaConfig::describe(Fields& f) {
  f("num_hidden_layers", num_hidden_layers, "Number of blocks.", depth);
  f("hidden_size", hidden_size, "Width.", size);
  f("intermediate_size", intermediate_size, "Width inside a block's MLP.", size);
  f("num_attention_heads", num_attention_heads, "Heads of queries.", size);
  f("num_key_value_heads", num_key_value_heads, "Heads of keys and values. Default: num_attention_heads.", size);
  f("head_dim", head_dim, "Width of a head. Default: hidden_size / num_attention_heads.", {.min = 2, .max = 1e5});
  f("max_position_embeddings", max_position_embeddings, "The most tokens that it takes.", size);
  f("hidden_act", hidden_act, "In the MLP's gate.");
  f("rms_norm_eps", rms_norm_eps, "Added to the mean square.", {.above = 0});
  f("rope_theta", rope_theta, "Base of the rotary frequencies.", {.above = 0});
  f("rope_scaling", rope_scaling, "Changes to those frequencies.", {.optional = true, .full_paths_only = true});
  f("rope_parameters", rope_parameters, "The newer name of rope_scaling.", {.optional = true, .full_paths_only = true});
  f("attention_dropout", attention_dropout, "Dropout on attention weights.", share);
  f("attention_bias", attention_bias, "Give attention's linear layers a bias.");
  f("mlp_bias", mlp_bias, "Give the MLP's a bias.");
  f("tie_word_embeddings", tie_word_embeddings, "The last layer uses the embedding's weight.");
  f("pad_token_id", pad_token_id, "A token whose embedding gets no gradient as an input.");
  TransformerConfig::describe(f);
  f.pass_over({"pretraining_tp"});
}

void LlamaConfig::resolve(Checker& check) {
  TransformerConfig::resolve(check);
  if (!check.is_valid("num_attention_heads")) return;
  require_division(check, "num_attention_heads", num_attention_heads, "hidden_size", hidden_size);
  require_division(check, "num_key_value_heads", num_key_value_heads.value_or(1), "num_attention_heads",
                   num_attention_heads);
  if (head_width() % 2 != 0) {
    check.fail("num_attention_heads", "gives heads of the odd width ", head_width(),
               ", but channels turn in pairs; change it");
  }
  if (rope_scaling && rope_parameters) check.fail("rope_parameters", "rope_scaling is set too; keep one of them");
}

Graph Llama::network(const TransformerConfig& settings, std::int64_t outputs) const {
  const auto& config = static_cast<const LlamaConfig&>(settings);
  if (config.pad_token_id >= outputs) {
    throw BadKey("", "its pad_token_id is not among its ", outputs, " tokens; leave that out");
  }
  const Embedding tokens(outputs, config.hidden_size, config.pad_token_id);
  Graph net;
  net.then("model.embed_tokens", tokens).then("unpadded", DropPadding());
  for (std::int64_t index = 0; index < config.num_hidden_layers; ++index) {
    net.then(cat("model.layers.", index), recomputed_if(gradient_checkpointing, block(config)));
  }
  net.then("padded", RestorePadding())
      .then("scored", ScoredRows())
      .then("model.norm", RmsNorm(config.hidden_size, config.rms_norm_eps));
  net.then("lm_head",
           config.tie_word_embeddings ? Linear(tokens.weight, Tensor()) : Linear(config.hidden_size, outputs, false));
  return net;
}

}  // namespace trainctl
