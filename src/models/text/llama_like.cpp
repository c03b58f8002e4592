#include "models/text/llama_like.h"

namespace trainctl {

void LlamaLikeConfig::describe(Fields& f) {
  f("num_hidden_layers", num_hidden_layers, "Number of blocks.", depth);
  f("hidden_size", hidden_size, "Width.", size);
  f("intermediate_size", intermediate_size, "Width inside a block's MLP.", size);
  f("num_attention_heads", num_attention_heads, "Heads of queries.", size);
  f("num_key_value_heads", num_key_value_heads, "Heads of keys and values. Default: num_attention_heads.", size);
  f("head_dim", head_dim, "Width of a head. Default: hidden_size / num_attention_heads.", {.min = 2, .max = 1e5});
  f("max_position_embeddings", max_position_embeddings, "The most tokens that it takes.", size);
  f(activation_key(), hidden_act, "In the MLP's gate.");
  f("rms_norm_eps", rms_norm_eps, "Added to the mean square.", {.above = 0});
  f("rope_theta", rope_theta, "Base of the rotary frequencies.", {.above = 0});
  f("rope_scaling", rope_scaling, "Changes to those frequencies.", {.optional = true, .full_paths_only = true});
  describe_rope_parameters(f);
  f("attention_dropout", attention_dropout, "Dropout on attention weights.", share);
  f("classifier_dropout", classifier_dropout, "Dropout before a classifier of tokens. Default: 0.1.",
    {.min = 0, .below = 1, .since = 2});
  describe_family(f);
  f("tie_word_embeddings", tie_word_embeddings, "The last layer uses the embedding's weight.");
  f("pad_token_id", pad_token_id, "A token whose embedding gets no gradient as an input.");
  TransformerConfig::describe(f);
  f.ignore({"pretraining_tp"});
}

void LlamaLikeConfig::describe_rope_parameters(Fields& f) {
  f("rope_parameters", rope_parameters, "The newer name of rope_scaling.", {.optional = true, .full_paths_only = true});
}

void LlamaLikeConfig::resolve(Checker& check) {
  TransformerConfig::resolve(check);
  if (!check.is_valid("num_attention_heads")) return;
  if (!head_dim) require_division(check, "num_attention_heads", num_attention_heads, "hidden_size", hidden_size);
  require_division(check, "num_key_value_heads", num_key_value_heads.value_or(1), "num_attention_heads",
                   num_attention_heads);
  if (head_width() % 2 != 0) {
    check.fail("num_attention_heads", "gives heads of the odd width ", head_width(),
               ", but RoPE rotates pairs of channels; change it");
  }
  if (rope_scaling && rope_parameters) check.fail("rope_parameters", "rope_scaling is set too; keep one of them");
  check_rope(check, rope_key(), rope());
}

void LlamaLikeConfig::check_rope(Checker& check, std::string_view key, const RopeSettings& settings) const {
  if (!check.is_valid("num_attention_heads") || !check.is_valid("partial_rotary_factor")) return;
  const std::int64_t width = settings.rotary_width(head_width());
  if (width != head_width() && !has_partial_rope()) {
    check.fail(key, "has a partial_rotary_factor, but ", own_type(), " rotates whole heads; remove it");
  } else if (width != head_width() && (width == 0 || width % 2 != 0)) {
    check.fail("partial_rotary_factor", "leaves ", width, " channels of a head, but RoPE rotates pairs; change it");
  }
  if (settings.short_factor && std::ssize(*settings.short_factor) != width / 2) {
    check.fail(key, "its short_factor has ", settings.short_factor->size(), " numbers, but a head has ", width / 2,
               " frequencies; give one for each");
  }
}

RopeSettings LlamaLikeConfig::rope() const {
  const Section<RopeSettings>& written = rope_scaling ? rope_scaling : rope_parameters;
  return written ? *written : RopeSettings();
}

AttentionSpec LlamaLikeConfig::attention_in(std::int64_t /*block*/) const {
  return {.rope = rope().spec(head_width(), rope_theta, max_position_embeddings)};
}

DecoderSpec LlamaLikeConfig::decoder() const {
  DecoderSpec spec{.names = {.blocks = "model.layers",
                             .final_norm = "model.norm",
                             .attention_norm = "input_layernorm",
                             .query_key_value = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
                             .attention_output = "self_attn.o_proj",
                             .mlp_norm = "post_attention_layernorm",
                             .mlp_gate = "mlp.gate_proj",
                             .mlp_input = "mlp.up_proj",
                             .mlp_output = "mlp.down_proj"},
                   .depth = num_hidden_layers,
                   .heads = num_attention_heads,
                   .key_heads = num_key_value_heads,
                   .head_width = head_width(),
                   .mlp_width = intermediate_size,
                   .activation = hidden_act,
                   .norm = NormKind::rms,
                   .norm_eps = rms_norm_eps,
                   .has_qkv_bias = false,
                   .has_attention_output_bias = false,
                   .has_mlp_bias = false,
                   .attention_dropout = attention_dropout};
  for (std::int64_t block = 0; block < num_hidden_layers; ++block) spec.attention.push_back(attention_in(block));
  return spec;
}

Architecture LlamaLikeConfig::architecture_of(const std::string& python_prefix, const DecoderSpec& backbone) const {
  return {.python_prefix = python_prefix,
          .language_model_class = python_prefix + "ForCausalLM",
          .base_prefix = "model.",
          .embedding = "model.embed_tokens",
          .width = hidden_size,
          .padding_id = pad_token_id,
          .backbone = backbone,
          .language_head = {.output = "lm_head", .is_tied = tie_word_embeddings},
          .classifier = {.output = "score", .has_bias = false},
          .token_classifier = {.dropout = classifier_dropout.value_or(decoder_token_dropout), .output = "score"}};
}

void SlidingWindowConfig::describe_windows(Fields& f) {
  f("sliding_window", sliding_window, "How many tokens a sliding block sees, with the latest.", size);
  f("layer_types", layer_types, "Whether each block slides.");
}

void SlidingWindowConfig::resolve(Checker& check) {
  LlamaLikeConfig::resolve(check);
  if (!check.is_valid("num_hidden_layers")) return;
  if (layer_types && std::ssize(*layer_types) != num_hidden_layers) {
    check.fail("layer_types", "names ", counted(std::ssize(*layer_types), "block"), ", but num_hidden_layers is ",
               num_hidden_layers, "; give one for each, or set it to None");
    return;
  }
  for (std::int64_t block = 0; block < num_hidden_layers; ++block) {
    if (window() || !slides(block)) continue;
    check.fail("sliding_window", "is off, but block ", block, " slides; turn it on, or change layer_types");
    return;
  }
}

bool SlidingWindowConfig::slides(std::int64_t block) const {
  if (!layer_types) return slides_by_default(block);
  return layer_types->at(static_cast<std::size_t>(block)) == LayerType::sliding_attention;
}

AttentionSpec SlidingWindowConfig::attention_in(std::int64_t block) const {
  AttentionSpec spec = LlamaLikeConfig::attention_in(block);
  if (slides(block)) spec.window = window();
  return spec;
}

}  // namespace trainctl
