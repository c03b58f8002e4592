#include <cmath>

#include "models/text/families.h"
#include "models/text/transformer_model.h"

namespace trainctl {
namespace {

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
  std::optional<double> classifier_dropout;
  double layer_norm_epsilon = 1e-5;
  bool scale_attn_weights = true;
  bool scale_attn_by_inverse_layer_idx = false;
  bool tie_word_embeddings = true;

  void describe(Fields& f) override {
    f("n_layer", n_layer, "Number of blocks.", depth);
    f("n_head", n_head, "Attention heads.", size);
    f("n_embd", n_embd, "Width.", size);
    f("n_inner", n_inner, "Width inside a block's MLP. Default: 4 times n_embd.", size);
    f("n_positions", n_positions, "The most tokens that it takes.", size);
    f("activation_function", activation_function, "In the MLP.");
    f("attn_pdrop", attn_pdrop, "Dropout on attention weights.", share);
    f("embd_pdrop", embd_pdrop, "Dropout on the embeddings.", share);
    f("resid_pdrop", resid_pdrop, "Dropout on what a block adds.", share);
    f("classifier_dropout", classifier_dropout, "Dropout before a classifier of tokens. Default: 0.1.",
      {.min = 0, .below = 1, .since = 2});
    f("layer_norm_epsilon", layer_norm_epsilon, "Added to the variance.", {.above = 0});
    f("scale_attn_weights", scale_attn_weights, "Divide scores by the root of a head's width.");
    f("scale_attn_by_inverse_layer_idx", scale_attn_by_inverse_layer_idx, "Also divide them by the block's number.");
    f("tie_word_embeddings", tie_word_embeddings, "The last layer uses the embedding's weight.");
    TransformerConfig::describe(f);
    f.ignore({"n_ctx", "pad_token_id", "reorder_and_upcast_attn", "summary_activation", "summary_first_dropout",
              "summary_proj_to_labels", "summary_type", "summary_use_proj"});
  }

  void resolve(Checker& check) override {
    TransformerConfig::resolve(check);
    require_division(check, "n_head", n_head, "n_embd", n_embd);
  }

  std::string_view own_type() const override { return "gpt2"; }
  std::int64_t positions() const override { return n_positions; }

  /// What the blocks add is made smaller, so that its sum does not grow with the depth.
  double init_std(const std::string& name) const override {
    return initializer_range / (name.ends_with("c_proj.weight") ? std::sqrt(static_cast<double>(2 * n_layer)) : 1);
  }

  Architecture architecture() const override {
    const std::int64_t head_width = n_embd / n_head;
    const DecoderSpec decoder{
        .names = {.positions = "transformer.wpe",
                  .dropout = "transformer.drop",
                  .blocks = "transformer.h",
                  .final_norm = "transformer.ln_f",
                  .attention_norm = "ln_1",
                  .query_key_value = {"attn.c_attn"},
                  .attention_output = "attn.c_proj",
                  .mlp_norm = "ln_2",
                  .mlp_input = "mlp.c_fc",
                  .mlp_output = "mlp.c_proj"},
        .depth = n_layer,
        .heads = n_head,
        .head_width = head_width,
        .mlp_width = n_inner.value_or(4 * n_embd),
        .positions = n_positions,
        .activation = activation_function,
        .norm_eps = layer_norm_epsilon,
        .has_transposed_weights = true,
        .attention_scale = scale_attn_weights ? 1 / std::sqrt(static_cast<double>(head_width)) : 1,
        .scales_attention_by_depth = scale_attn_by_inverse_layer_idx,
        .embedding_dropout = embd_pdrop,
        .attention_dropout = attn_pdrop,
        .residual_dropout = resid_pdrop};
    return {
        .python_prefix = "GPT2",
        .language_model_class = "GPT2LMHeadModel",
        .base_prefix = "transformer.",
        .embedding = "transformer.wte",
        .width = n_embd,
        .backbone = decoder,
        .language_head = {.output = "lm_head", .is_tied = tie_word_embeddings},
        .classifier = {.output = "score", .has_bias = false},
        .token_classifier = {.dropout = classifier_dropout.value_or(decoder_token_dropout), .output = "classifier"}};
  }
};

}  // namespace

Kind families::gpt2() { return kind<Gpt2Config>("gpt2", ""); }
Kind model_keys::gpt2() { return kind<CausalTransformer<Gpt2Config>>("gpt2", "GPT-2, which predicts the next token."); }

}  // namespace trainctl
