#include "models/text/modernbert.h"

namespace trainctl {

void ModernBertConfig::describe(Fields& f) {
  f("num_hidden_layers", num_hidden_layers, "Number of blocks.", depth);
  f("hidden_size", hidden_size, "Width.", size);
  f("intermediate_size", intermediate_size, "Width inside a block's MLP.", size);
  f("num_attention_heads", num_attention_heads, "Attention heads.", size);
  f("max_position_embeddings", max_position_embeddings, "The most tokens that it takes.", size);
  f("hidden_activation", hidden_activation, "In the MLP's gate.");
  f("norm_eps", norm_eps, "Added to the variance.", {.above = 0});
  f("local_attention", local_attention, "A sliding block sees half as many tokens to each side.", size);
  f("global_attn_every_n_layers", global_attn_every_n_layers,
    "Without layer_types: one block in so many does not slide.", size);
  f("layer_types", layer_types, "Whether each block slides.");
  f("global_rope_theta", global_rope_theta, "Base of the rotary frequencies.", {.above = 0});
  f("local_rope_theta", local_rope_theta, "Takes its place in sliding blocks.", {.above = 0});
  f("rope_parameters", rope_parameters, "The newer form of these two keys.", {.optional = true});
  f("norm_bias", norm_bias, "The layer norms have biases.");
  f("attention_bias", attention_bias, "Attention's linear layers have biases.");
  f("mlp_bias", mlp_bias, "The MLP's have.");
  f("classifier_bias", classifier_bias, "A head's dense layer has one.");
  f("decoder_bias", decoder_bias, "The last layer for masked tokens has one.");
  f("embedding_dropout", embedding_dropout, "Dropout on the embeddings.", share);
  f("attention_dropout", attention_dropout, "Dropout on attention weights, and on what attention adds.", share);
  f("mlp_dropout", mlp_dropout, "Dropout inside the MLP.", share);
  f("classifier_dropout", classifier_dropout, "Dropout before a classifier.", share);
  f("classifier_activation", classifier_activation, "After a head's dense layer.");
  f("classifier_pooling", classifier_pooling, "A classifier reads the first token, or the mean of all.");
  f("tie_word_embeddings", tie_word_embeddings, "The head for masked tokens uses the embedding's weight.");
  f("pad_token_id", pad_token_id, "A token whose embedding gets no gradient as an input.");
  TransformerConfig::describe(f);
  // How Python computes the same numbers.
  f.ignore({"deterministic_flash_attn", "reference_compile", "repad_logits_with_grad", "sparse_pred_ignore_index",
            "sparse_prediction"});
  // `transformers` reads neither of the first two. By the third it cuts off the tails of new weights, which stay here.
  f.ignore({"layer_norm_eps", "position_embedding_type", "initializer_cutoff_factor"});
}

void ModernBertConfig::resolve(Checker& check) {
  TransformerConfig::resolve(check);
  if (!check.is_valid("num_attention_heads") || !check.is_valid("num_hidden_layers")) return;
  require_division(check, "num_attention_heads", num_attention_heads, "hidden_size", hidden_size);
  if (const std::int64_t head_width = hidden_size / num_attention_heads; head_width % 2 != 0) {
    check.fail("num_attention_heads", "gives heads of the odd width ", head_width,
               ", but RoPE rotates pairs of channels; change it");
  }
  if (layer_types && std::ssize(*layer_types) != num_hidden_layers) {
    check.fail("layer_types", "names ", counted(std::ssize(*layer_types), "block"), ", but num_hidden_layers is ",
               num_hidden_layers, "; give one for each, or set it to None");
  }
  const auto is_built = [](const RopeSettings& settings) {
    return settings.method() != RopeType::longrope && settings.partial_rotary_factor.value_or(1) == 1;
  };
  if (!is_built(rope(LayerType::full_attention)) || !is_built(rope(LayerType::sliding_attention))) {
    check.fail("rope_parameters", "longrope and partial_rotary_factor are not built for modernbert; remove them");
  }
}

}  // namespace trainctl
