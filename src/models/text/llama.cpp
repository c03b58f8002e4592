#include "models/text/families.h"
#include "models/text/rope_settings.h"
#include "models/text/transformer_model.h"

namespace trainctl {
namespace {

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

  void describe(Fields& f) override {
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
    f("rope_parameters", rope_parameters, "The newer name of rope_scaling.",
      {.optional = true, .full_paths_only = true});
    f("attention_dropout", attention_dropout, "Dropout on attention weights.", share);
    f("attention_bias", attention_bias, "Give attention's linear layers a bias.");
    f("mlp_bias", mlp_bias, "Give the MLP's a bias.");
    f("tie_word_embeddings", tie_word_embeddings, "The last layer uses the embedding's weight.");
    f("pad_token_id", pad_token_id, "A token whose embedding gets no gradient as an input.");
    TransformerConfig::describe(f);
    f.ignore({"pretraining_tp"});
  }

  void resolve(Checker& check) override {
    TransformerConfig::resolve(check);
    if (!check.is_valid("num_attention_heads")) return;
    require_division(check, "num_attention_heads", num_attention_heads, "hidden_size", hidden_size);
    require_division(check, "num_key_value_heads", num_key_value_heads.value_or(1), "num_attention_heads",
                     num_attention_heads);
    if (head_width() % 2 != 0) {
      check.fail("num_attention_heads", "gives heads of the odd width ", head_width(),
                 ", but RoPE rotates pairs of channels; change it");
    }
    if (rope_scaling && rope_parameters) check.fail("rope_parameters", "rope_scaling is set too; keep one of them");
  }

  std::string_view own_type() const override { return "llama"; }
  std::int64_t positions() const override { return max_position_embeddings; }
  std::int64_t head_width() const { return head_dim.value_or(hidden_size / num_attention_heads); }

  Architecture architecture() const override {
    const Section<RopeSettings>& written = rope_scaling ? rope_scaling : rope_parameters;
    const RopeSettings rope = written ? *written : RopeSettings();
    const DecoderSpec decoder{.names = {.blocks = "model.layers",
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
                              .rope_frequencies = rope.frequencies(head_width(), rope_theta),
                              .activation = hidden_act,
                              .has_rms_norm = true,
                              .norm_eps = rms_norm_eps,
                              .has_attention_bias = attention_bias,
                              .has_mlp_bias = mlp_bias,
                              .attention_dropout = attention_dropout};
    return {.python_prefix = "Llama",
            .language_model_class = "LlamaForCausalLM",
            .base_prefix = "model.",
            .embedding = "model.embed_tokens",
            .width = hidden_size,
            .padding_id = pad_token_id,
            .backbone = decoder,
            .language_head = {.output = "lm_head", .is_tied = tie_word_embeddings},
            .classifier = {.output = "score", .has_bias = false}};
  }
};

struct Llama final : Transformer<LlamaConfig> {
  static constexpr std::string_view key = "llama";
  static constexpr std::string_view summary =
      "Llama, which predicts the next token, with rotary positions and grouped-query attention.";

  std::optional<TargetKind> own_targets() const override { return TargetKind::next_tokens; }
};

}  // namespace

Kind families::llama() { return kind<LlamaConfig>("llama", ""); }
Kind model_keys::llama() { return kind<Llama>(); }

}  // namespace trainctl
