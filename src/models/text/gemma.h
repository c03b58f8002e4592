#pragma once

#include <cmath>

#include "models/text/llama_like.h"

namespace trainctl {

/// What Gemma 2 and 3 share: a scaled embedding, a norm on both sides of each branch, and a soft cap on the logits.
struct GemmaConfig : SlidingWindowConfig {
  bool attention_bias = false;
  double query_pre_attn_scalar = 256;
  std::optional<double> final_logit_softcapping;

  GemmaConfig() {
    num_hidden_layers = 26;
    hidden_size = 2304;
    intermediate_size = 9216;
    num_attention_heads = 8;
    num_key_value_heads = 4;
    head_dim = 256;
    hidden_act = Activation::gelu_pytorch_tanh;
    tie_word_embeddings = true;
    pad_token_id = 0;
  }

 protected:
  std::string_view activation_key() const override { return "hidden_activation"; }

  void describe_family(Fields& f) override {
    describe_windows(f);
    f("attention_bias", attention_bias, "Give attention's linear layers a bias.");
    f("query_pre_attn_scalar", query_pre_attn_scalar, "Scores are divided by the root of this.", {.above = 0});
    f("final_logit_softcapping", final_logit_softcapping, "The bound that logits are bent towards.", {.above = 0});
    // Published configs have these copies, which `transformers` does not read.
    f.ignore({"hidden_act", "sliding_window_size"});
  }

  DecoderSpec gemma_decoder() const {
    DecoderSpec spec = decoder();
    spec.names.attention_output_norm = "post_attention_layernorm";
    spec.names.mlp_norm = "pre_feedforward_layernorm";
    spec.names.mlp_output_norm = "post_feedforward_layernorm";
    spec.norm = NormKind::zero_centred_rms;
    spec.has_qkv_bias = attention_bias;
    spec.has_attention_output_bias = attention_bias;
    spec.embedding_scale = std::sqrt(static_cast<double>(hidden_size));
    spec.attention_scale = 1 / std::sqrt(query_pre_attn_scalar);
    return spec;
  }

  Architecture gemma_architecture(const std::string& python_prefix, const DecoderSpec& backbone) const {
    Architecture model = architecture_of(python_prefix, backbone);
    model.language_head.soft_cap = final_logit_softcapping;
    return model;
  }
};

}  // namespace trainctl
