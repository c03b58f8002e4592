#include "config/checker.h"
#include "models/text/bert.h"
#include "models/text/families.h"
#include "nn/transformer/relative_bias.h"

namespace trainctl {
namespace {

/// BERT's encoder without token types, and with a learnt bias on attention for each distance (Song and others, 2020).
struct MpnetConfig final : BertConfig {
  /// `transformers` takes this for the padding token, whatever the config says. Positions are counted from after it.
  static constexpr std::int64_t padding_id = 1;

  std::int64_t relative_attention_num_buckets = relative_buckets;

  MpnetConfig() { type_vocab_size = 0; }

  void describe(Fields& f) override {
    f("num_hidden_layers", num_hidden_layers, "Number of blocks.", depth);
    f("hidden_size", hidden_size, "Width.", size);
    f("intermediate_size", intermediate_size, "Width inside a block's MLP.", size);
    f("num_attention_heads", num_attention_heads, "Attention heads.", size);
    f("max_position_embeddings", max_position_embeddings, "Two more than the most tokens that it takes.", size);
    f("relative_attention_num_buckets", relative_attention_num_buckets, "Must be 32.");
    f("hidden_act", hidden_act, "In the MLP.");
    f("hidden_dropout_prob", hidden_dropout_prob, "Dropout on the embeddings, in a head and on what a block adds.",
      share);
    f("attention_probs_dropout_prob", attention_probs_dropout_prob, "Dropout on attention weights.", share);
    f("layer_norm_eps", layer_norm_eps, "Added to the variance.", {.above = 0});
    f("tie_word_embeddings", tie_word_embeddings, "Must be true.");
    TransformerConfig::describe(f);  // NOLINT(bugprone-parent-virtual-call): it lacks some of BERT's keys.
    f.ignore({"pad_token_id"});
  }

  void resolve(Checker& check) override {
    BertConfig::resolve(check);
    if (relative_attention_num_buckets != relative_buckets) {
      check.fail("relative_attention_num_buckets", "MPNet always sorts distances into ", relative_buckets,
                 " buckets; write that");
    }
  }

  std::string_view own_type() const override { return "mpnet"; }
  std::int64_t positions() const override { return max_position_embeddings - padding_id - 1; }

  Architecture architecture() const override {
    auto encoder = std::get<EncoderSpec>(BertConfig::architecture().backbone);
    encoder.names.relative_bias = "mpnet.encoder.relative_attention_bias";
    encoder.names.blocks = "mpnet.encoder.layer";
    encoder.names.query_key_value = {"attention.attn.q", "attention.attn.k", "attention.attn.v"};
    encoder.names.attention_output = "attention.attn.o";
    encoder.names.attention_norm = "attention.LayerNorm";
    encoder.first_position = padding_id + 1;
    const HeadTransform transform{.dense = "lm_head.dense", .norm = "lm_head.layer_norm", .norm_eps = layer_norm_eps};
    return {.python_prefix = "MPNet",
            .language_model_class = "MPNetForMaskedLM",
            .base_prefix = "mpnet.",
            .embedding = "mpnet.embeddings.word_embeddings",
            .width = hidden_size,
            .padding_id = padding_id,
            .backbone = encoder,
            .language_head = {.transform = transform, .output = "lm_head.decoder", .bias = "lm_head.bias"},
            .classifier = {.input_dropout = hidden_dropout_prob,
                           .transform = {.dense = "classifier.dense", .activation = Activation::tanh},
                           .dropout = hidden_dropout_prob,
                           .output = "classifier.out_proj"},
            .token_classifier = {.dropout = hidden_dropout_prob, .output = "classifier"}};
  }
};

}  // namespace

Kind families::mpnet() { return kind<MpnetConfig>("mpnet", ""); }

}  // namespace trainctl
