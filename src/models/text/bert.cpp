#include "models/text/bert.h"

#include "config/checker.h"
#include "models/text/families.h"

namespace trainctl {

void BertConfig::describe(Fields& f) {
  describe_encoder(f);
  f.ignore({"pad_token_id"});
}

void BertConfig::describe_encoder(Fields& f) {
  f("num_hidden_layers", num_hidden_layers, "Number of blocks.", depth);
  f("hidden_size", hidden_size, "Width.", size);
  f("intermediate_size", intermediate_size, "Width inside a block's MLP.", size);
  f("num_attention_heads", num_attention_heads, "Attention heads.", size);
  f("max_position_embeddings", max_position_embeddings, "The most tokens that it takes.", size);
  f("type_vocab_size", type_vocab_size, "How many texts of a sample it tells apart.", size);
  f("hidden_act", hidden_act, "In the MLP.");
  f("hidden_dropout_prob", hidden_dropout_prob, "Dropout on the embeddings and on what a block adds.", share);
  f("attention_probs_dropout_prob", attention_probs_dropout_prob, "Dropout on attention weights.", share);
  f("classifier_dropout", classifier_dropout, "Dropout before a classifier. Default: hidden_dropout_prob.", share);
  f("layer_norm_eps", layer_norm_eps, "Added to the variance.", {.above = 0});
  f("position_embedding_type", position_embedding_type, "Must be absolute.");
  f("is_decoder", is_decoder, "Must be false.");
  f("tie_word_embeddings", tie_word_embeddings,
    "Must be true: the head for masked tokens uses the embedding's weight.");
  TransformerConfig::describe(f);
}

void BertConfig::resolve(Checker& check) {
  TransformerConfig::resolve(check);
  require_division(check, "num_attention_heads", num_attention_heads, "hidden_size", hidden_size);
  if (position_embedding_type != "absolute") {
    check.fail("position_embedding_type", "only absolute is built; write that");
  }
  if (is_decoder) check.fail("is_decoder", "BERT sees the whole text here; write false, or use gpt2");
  if (!tie_word_embeddings) check.fail("tie_word_embeddings", "an untied head is not built; write true");
}

Architecture BertConfig::architecture() const {
  const EncoderSpec encoder{
      .names = {.blocks = "bert.encoder.layer",
                .query_key_value = {"attention.self.query", "attention.self.key", "attention.self.value"},
                .attention_output = "attention.output.dense",
                .attention_norm = "attention.output.LayerNorm",
                .mlp_input = "intermediate.dense",
                .mlp_output = "output.dense",
                .mlp_norm = "output.LayerNorm"},
      .depth = num_hidden_layers,
      .heads = num_attention_heads,
      .mlp_width = intermediate_size,
      .positions = max_position_embeddings,
      .token_types = type_vocab_size,
      .activation = hidden_act,
      .norm_eps = layer_norm_eps,
      .embedding_dropout = hidden_dropout_prob,
      .attention_dropout = attention_probs_dropout_prob,
      .attention_output_dropout = hidden_dropout_prob,
      .mlp_output_dropout = hidden_dropout_prob};
  const double head_dropout = classifier_dropout.value_or(hidden_dropout_prob);
  return {.python_prefix = "Bert",
          .language_model_class = "BertForMaskedLM",
          .base_prefix = "bert.",
          .embedding = "bert.embeddings.word_embeddings",
          .width = hidden_size,
          .backbone = encoder,
          .language_head = {.transform = {.dense = "cls.predictions.transform.dense",
                                          .activation = hidden_act,
                                          .norm = "cls.predictions.transform.LayerNorm",
                                          .norm_eps = layer_norm_eps},
                            .output = "cls.predictions.decoder",
                            .bias = "cls.predictions.bias"},
          .classifier = {.transform = {.dense = "bert.pooler.dense", .activation = Activation::tanh},
                         .dropout = head_dropout,
                         .output = "classifier"},
          .token_classifier = {.dropout = head_dropout, .output = "classifier"}};
}

Kind families::bert() { return kind<BertConfig>("bert", ""); }

}  // namespace trainctl
