#pragma once

#include "models/text/rope_settings.h"
#include "models/text/transformer_config.h"

namespace trainctl {

enum class ClassifierPooling : std::uint8_t { cls, mean };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<ClassifierPooling> = {"cls", "mean"};

/// A pre-norm encoder with RoPE and GeGLU, most of whose blocks see only nearby tokens (Warner and others, 2024).
struct ModernBertConfig final : TransformerConfig {
  std::int64_t num_hidden_layers = 22;
  std::int64_t hidden_size = 768;
  std::int64_t intermediate_size = 1152;
  std::int64_t num_attention_heads = 12;
  std::int64_t max_position_embeddings = 8192;
  Activation hidden_activation = Activation::gelu;
  double norm_eps = 1e-5;
  std::int64_t local_attention = 128;
  std::int64_t global_attn_every_n_layers = 3;
  std::optional<std::vector<LayerType>> layer_types;
  double global_rope_theta = 160000;
  std::optional<double> local_rope_theta = 10000;
  Section<RopeByLayerType> rope_parameters;
  bool norm_bias = false;
  bool attention_bias = false;
  bool mlp_bias = false;
  bool classifier_bias = false;
  bool decoder_bias = true;
  double embedding_dropout = 0;
  double attention_dropout = 0;
  double mlp_dropout = 0;
  double classifier_dropout = 0;
  Activation classifier_activation = Activation::gelu;
  ClassifierPooling classifier_pooling = ClassifierPooling::cls;
  bool tie_word_embeddings = true;
  std::optional<std::int64_t> pad_token_id;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  std::string_view own_type() const override { return "modernbert"; }
  std::int64_t positions() const override { return max_position_embeddings; }
  Architecture architecture() const override;
  double init_std(const std::string& name) const override;

 private:
  RopeSettings rope(LayerType type) const;
  AttentionSpec attention_in(std::int64_t block) const;
  EncoderSpec encoder() const;
};

}  // namespace trainctl
