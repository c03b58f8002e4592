#include "models/text/modernbert.h"

#include <cmath>

#include "models/text/families.h"

namespace trainctl {

RopeSettings ModernBertConfig::rope(LayerType type) const {
  if (!rope_parameters) return {};
  const Section<RopeSettings>& written =
      type == LayerType::full_attention ? rope_parameters->full_attention : rope_parameters->sliding_attention;
  return written ? *written : RopeSettings();
}

AttentionSpec ModernBertConfig::attention_in(std::int64_t block) const {
  const std::int64_t head_width = hidden_size / num_attention_heads;
  const bool slides = layer_types ? layer_types->at(static_cast<std::size_t>(block)) == LayerType::sliding_attention
                                  : block % global_attn_every_n_layers != 0;
  if (!slides) return {.rope = rope(LayerType::full_attention).spec(head_width, global_rope_theta, positions())};
  const double theta = local_rope_theta.value_or(global_rope_theta);
  return {.rope = rope(LayerType::sliding_attention).spec(head_width, theta, positions()),
          .window = (local_attention / 2) + 1};
}

EncoderSpec ModernBertConfig::encoder() const {
  EncoderSpec spec{.names = {.embedding_norm = "norm",
                             .blocks = "model.layers",
                             .final_norm = "model.final_norm",
                             .query_key_value = {"attn.Wqkv"},
                             .attention_output = "attn.Wo",
                             .attention_norm = "attn_norm",
                             .mlp_input = "mlp.Wi",
                             .mlp_output = "mlp.Wo",
                             .mlp_norm = "mlp_norm"},
                   .depth = num_hidden_layers,
                   .heads = num_attention_heads,
                   .mlp_width = intermediate_size,
                   .activation = hidden_activation,
                   .is_gated = true,
                   .is_pre_norm = true,
                   .norm_eps = norm_eps,
                   .has_norm_bias = norm_bias,
                   .has_attention_bias = attention_bias,
                   .has_mlp_bias = mlp_bias,
                   .embedding_dropout = embedding_dropout,
                   .attention_dropout = attention_dropout,
                   .attention_output_dropout = attention_dropout,
                   .activation_dropout = mlp_dropout};
  for (std::int64_t block = 0; block < num_hidden_layers; ++block) spec.attention.push_back(attention_in(block));
  return spec;
}

Architecture ModernBertConfig::architecture() const {
  const HeadTransform transform{.dense = "head.dense",
                                .activation = classifier_activation,
                                .norm = "head.norm",
                                .norm_eps = norm_eps,
                                .has_dense_bias = classifier_bias,
                                .has_norm_bias = norm_bias};
  return {.python_prefix = "ModernBert",
          .language_model_class = "ModernBertForMaskedLM",
          .base_prefix = "model.",
          .embedding = "model.embeddings.tok_embeddings",
          .width = hidden_size,
          .padding_id = pad_token_id,
          .backbone = encoder(),
          .language_head = {.transform = transform,
                            .output = "decoder",
                            .bias = decoder_bias ? "decoder.bias" : "",
                            .is_tied = tie_word_embeddings},
          .classifier = {.pools_by_mean = classifier_pooling == ClassifierPooling::mean,
                         .transform = transform,
                         .dropout = classifier_dropout,
                         .output = "classifier"},
          .token_classifier = {.transform = transform, .dropout = classifier_dropout, .output = "classifier"}};
}

/// Its weights are always loaded, so only a head's layers start afresh.
double ModernBertConfig::init_std(const std::string& name) const {
  if (name == "classifier.weight") return 1 / std::sqrt(static_cast<double>(hidden_size));
  return initializer_range / std::sqrt(static_cast<double>(2 * num_hidden_layers));
}

Kind families::modernbert() { return kind<ModernBertConfig>("modernbert", ""); }

}  // namespace trainctl
