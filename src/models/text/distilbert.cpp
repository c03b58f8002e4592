#include "config/checker.h"
#include "models/text/families.h"
#include "models/text/transformer_config.h"

namespace trainctl {
namespace {

struct DistilBertConfig final : TransformerConfig {
  std::int64_t n_layers = 6;
  std::int64_t n_heads = 12;
  std::int64_t dim = 768;
  std::int64_t hidden_dim = 3072;
  std::int64_t max_position_embeddings = 512;
  Activation activation = Activation::gelu;
  double dropout = 0.1;
  double attention_dropout = 0.1;
  double seq_classif_dropout = 0.2;
  bool tie_word_embeddings = true;

  void describe(Fields& f) override {
    f("n_layers", n_layers, "Number of blocks.", depth);
    f("n_heads", n_heads, "Attention heads.", size);
    f("dim", dim, "Width.", size);
    f("hidden_dim", hidden_dim, "Width inside a block's MLP.", size);
    f("max_position_embeddings", max_position_embeddings, "The most tokens that it takes.", size);
    f("activation", activation, "In the MLP.");
    f("dropout", dropout, "Dropout on the embeddings and on the MLP's output.", share);
    f("attention_dropout", attention_dropout, "Dropout on attention weights.", share);
    f("seq_classif_dropout", seq_classif_dropout, "Dropout before a classifier.", share);
    f("tie_word_embeddings", tie_word_embeddings, "Must be true.");
    TransformerConfig::describe(f);
    // Sinusoids are only the positions' first values, and the weights bring those.
    f.ignore({"pad_token_id", "qa_dropout", "sinusoidal_pos_embds", "tie_weights_"});
  }

  void resolve(Checker& check) override {
    TransformerConfig::resolve(check);
    require_division(check, "n_heads", n_heads, "dim", dim);
    if (!tie_word_embeddings) check.fail("tie_word_embeddings", "an untied head is not built; write true");
  }

  std::string_view own_type() const override { return "distilbert"; }
  std::int64_t positions() const override { return max_position_embeddings; }

  Architecture architecture() const override {
    const EncoderSpec encoder{.names = {.blocks = "distilbert.transformer.layer",
                                        .query_key_value = {"attention.q_lin", "attention.k_lin", "attention.v_lin"},
                                        .attention_output = "attention.out_lin",
                                        .attention_norm = "sa_layer_norm",
                                        .mlp_input = "ffn.lin1",
                                        .mlp_output = "ffn.lin2",
                                        .mlp_norm = "output_layer_norm"},
                              .depth = n_layers,
                              .heads = n_heads,
                              .mlp_width = hidden_dim,
                              .positions = max_position_embeddings,
                              .activation = activation,
                              .embedding_dropout = dropout,
                              .attention_dropout = attention_dropout,
                              .mlp_output_dropout = dropout};
    return {.python_prefix = "DistilBert",
            .language_model_class = "DistilBertForMaskedLM",
            .base_prefix = "distilbert.",
            .embedding = "distilbert.embeddings.word_embeddings",
            .width = dim,
            .backbone = encoder,
            .language_head = {.transform = {.dense = "vocab_transform",
                                            .activation = activation,
                                            .norm = "vocab_layer_norm"},
                              .output = "vocab_projector",
                              .bias = "vocab_projector.bias"},
            .classifier = {.transform = {.dense = "pre_classifier", .activation = Activation::relu},
                           .dropout = seq_classif_dropout,
                           .output = "classifier"},
            .token_classifier = {.dropout = dropout, .output = "classifier"}};
  }
};

}  // namespace

Kind families::distilbert() { return kind<DistilBertConfig>("distilbert", ""); }

}  // namespace trainctl
