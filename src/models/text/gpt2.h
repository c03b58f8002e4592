#pragma once

#include "models/text/transformer_model.h"
#include "nn/layers/activation.h"

namespace trainctl {

struct Gpt2Config final : TransformerConfig {
  std::int64_t n_layer = 12;
  std::int64_t n_head = 12;
  std::int64_t n_embd = 768;
  std::optional<std::int64_t> n_inner;
  std::int64_t n_positions = 1024;
  Activation activation_function = Activation::gelu_new;
  double attn_pdrop = 0.1;
  double embd_pdrop = 0.1;
  double resid_pdrop = 0.1;
  double layer_norm_epsilon = 1e-5;
  bool scale_attn_weights = true;
  bool scale_attn_by_inverse_layer_idx = false;
  bool tie_word_embeddings = true;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  std::string_view own_type() const override { return "gpt2"; }
  std::int64_t positions() const override { return n_positions; }
};

struct Gpt2 final : Transformer<Gpt2Config> {
  static constexpr std::string_view key = "gpt2";
  static constexpr std::string_view summary = "GPT-2, which predicts the next token.";

 private:
  Traits traits() const override {
    return {
        TextTask::next_token, "GPT2LMHeadModel", "transformer.", {}, {{"transformer.wte.weight", "lm_head.weight"}}};
  }
  Graph network(const TransformerConfig& settings, std::int64_t outputs) const override;
  double init_std(const std::string& name, const TransformerConfig& config) const override;
};

}  // namespace trainctl
