#pragma once

#include "models/text/rope_settings.h"
#include "models/text/transformer_config.h"

namespace trainctl {

/// What Llama and its relatives share: RMSNorm, RoPE, grouped-query attention and a gated MLP, under the same keys and
/// layer names. The defaults are Llama's. A family's constructor sets those of its own Python class.
struct LlamaLikeConfig : TransformerConfig {
  std::int64_t num_hidden_layers = 32;
  std::int64_t hidden_size = 4096;
  std::int64_t intermediate_size = 11008;
  std::int64_t num_attention_heads = 32;
  std::optional<std::int64_t> num_key_value_heads;
  std::optional<std::int64_t> head_dim;
  std::int64_t max_position_embeddings = 2048;
  Activation hidden_act = Activation::silu;
  double rms_norm_eps = 1e-6;
  double rope_theta = 10000;
  Section<RopeSettings> rope_scaling;
  Section<RopeSettings> rope_parameters;
  double attention_dropout = 0;
  std::optional<double> classifier_dropout;
  bool tie_word_embeddings = false;
  std::optional<std::int64_t> pad_token_id;

  void describe(Fields& f) final;
  void resolve(Checker& check) override;
  std::int64_t positions() const override { return rope().longest_text(max_position_embeddings); }

  std::int64_t head_width() const { return head_dim.value_or(hidden_size / num_attention_heads); }
  /// The section that is given, under either of its names.
  virtual RopeSettings rope() const;

 protected:
  /// The keys that its relatives lack.
  virtual void describe_family(Fields& f) = 0;
  virtual void describe_rope_parameters(Fields& f);
  virtual std::string_view activation_key() const { return "hidden_act"; }
  virtual bool has_partial_rope() const { return false; }
  virtual AttentionSpec attention_in(std::int64_t block) const;

  /// Llama's, without any bias.
  DecoderSpec decoder() const;
  Architecture architecture_of(const std::string& python_prefix, const DecoderSpec& backbone) const;
  /// Whether the settings under `key` suit the heads.
  void check_rope(Checker& check, std::string_view key, const RopeSettings& settings) const;
  std::string_view rope_key() const { return rope_scaling ? "rope_scaling" : "rope_parameters"; }
};

/// A relative in which some blocks, or all, see only the latest tokens.
struct SlidingWindowConfig : LlamaLikeConfig {
  std::optional<std::int64_t> sliding_window = 4096;
  std::optional<std::vector<LayerType>> layer_types;

  void resolve(Checker& check) override;

 protected:
  void describe_windows(Fields& f);
  /// Nothing if the config turns it off.
  virtual std::optional<std::int64_t> window() const { return sliding_window; }
  /// For a config without `layer_types`.
  virtual bool slides_by_default(std::int64_t /*block*/) const { return window().has_value(); }
  bool slides(std::int64_t block) const;
  AttentionSpec attention_in(std::int64_t block) const override;
};

}  // namespace trainctl
