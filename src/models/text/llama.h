#pragma once

#include "models/text/transformer_model.h"
#include "nn/layers/activation.h"

namespace trainctl {

/// The key is `default` for none. It is a word that C++ has taken.
enum class RopeType : std::uint8_t { unscaled, linear, llama3 };
template <>
inline constexpr std::array<std::string_view, 3> enum_names<RopeType> = {"default", "linear", "llama3"};

struct RopeSettings final : Hparams {
  std::optional<RopeType> rope_type;
  std::optional<RopeType> type;
  std::optional<double> rope_theta;
  std::optional<double> factor;
  std::optional<double> low_freq_factor;
  std::optional<double> high_freq_factor;
  std::optional<std::int64_t> original_max_position_embeddings;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  RopeType method() const { return rope_type.value_or(type.value_or(RopeType::unscaled)); }
};

struct LlamaConfig final : TransformerConfig {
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
  bool attention_bias = false;
  bool mlp_bias = false;
  bool tie_word_embeddings = false;
  std::optional<std::int64_t> pad_token_id;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  std::string_view own_type() const override { return "llama"; }
  std::int64_t positions() const override { return max_position_embeddings; }
  std::int64_t head_width() const { return head_dim.value_or(hidden_size / num_attention_heads); }
};

struct Llama final : Transformer<LlamaConfig> {
  static constexpr std::string_view key = "llama";
  static constexpr std::string_view summary =
      "Llama, which predicts the next token, with rotary positions and grouped-query attention.";

 private:
  Traits traits() const override {
    return {TextTask::next_token, "LlamaForCausalLM", "model.", {}, {{"model.embed_tokens.weight", "lm_head.weight"}}};
  }
  Graph network(const TransformerConfig& settings, std::int64_t outputs) const override;
};

}  // namespace trainctl
