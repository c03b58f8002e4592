#include "models/text/bert.h"

#include "nn/graph.h"
#include "nn/layers/norm_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/token_prediction.h"
#include "nn/transformer/padding.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {
namespace {

Graph block(const BertConfig& config) {
  const std::int64_t width = config.hidden_size;
  Graph graph;
  for (const char* name : {"query", "key", "value"}) {
    graph.add(cat("attention.self.", name), Linear(width, width), {"input"});
  }
  graph
      .add("attention.self.attention",
           Attention({.heads = config.num_attention_heads, .dropout = config.attention_probs_dropout_prob}),
           {"attention.self.query", "attention.self.key", "attention.self.value"})
      .then("attention.output.dense", Linear(width, width))
      .then("attention.output.dropout", Dropout(config.hidden_dropout_prob))
      .add("add1", Add(), {"attention.output.dropout", "input"})
      .then("attention.output.LayerNorm", LayerNorm(width, config.layer_norm_eps));
  graph.then("intermediate.dense", Linear(width, config.intermediate_size))
      .then("intermediate.act", activation_layer(config.hidden_act))
      .then("output.dense", Linear(config.intermediate_size, width))
      .then("output.dropout", Dropout(config.hidden_dropout_prob))
      .add("add2", Add(), {"output.dropout", "attention.output.LayerNorm"})
      .then("output.LayerNorm", LayerNorm(width, config.layer_norm_eps));
  return graph;
}

Graph encoder(const BertConfig& config, const Embedding& tokens, bool recomputes) {
  const std::int64_t width = config.hidden_size;
  Graph net;
  net.then("bert.embeddings.word_embeddings", tokens)
      .then("bert.embeddings.token_type_embeddings", TokenTypes(config.type_vocab_size, width))
      .then("bert.embeddings.position_embeddings", Positions(config.max_position_embeddings, width))
      .then("unpadded", DropPadding())
      .then("bert.embeddings.LayerNorm", LayerNorm(width, config.layer_norm_eps))
      .then("bert.embeddings.dropout", Dropout(config.hidden_dropout_prob));
  for (std::int64_t index = 0; index < config.num_hidden_layers; ++index) {
    net.then(cat("bert.encoder.layer.", index), recomputed_if(recomputes, block(config)));
  }
  net.then("padded", RestorePadding());
  return net;
}

}  // namespace

void BertConfig::describe(Fields& f) {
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
  f.pass_over({"pad_token_id"});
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

Graph Bert::network(const TransformerConfig& settings, std::int64_t outputs) const {
  const auto& config = static_cast<const BertConfig&>(settings);
  const Embedding tokens(outputs, config.hidden_size);
  Graph net = encoder(config, tokens, gradient_checkpointing);
  net.then("scored", ScoredRows())
      .then("cls.predictions.transform.dense", Linear(config.hidden_size, config.hidden_size))
      .then("cls.predictions.transform.act", activation_layer(config.hidden_act))
      .then("cls.predictions.transform.LayerNorm", LayerNorm(config.hidden_size, config.layer_norm_eps))
      .then("cls.predictions.decoder", Linear(tokens.weight, Tensor()))
      .then("cls.predictions.bias", AddedParameter({outputs}));
  return net;
}

Graph BertClassification::network(const TransformerConfig& settings, std::int64_t outputs) const {
  const auto& config = static_cast<const BertConfig&>(settings);
  Graph net = encoder(config, Embedding(config.vocab_size.value(), config.hidden_size), gradient_checkpointing);
  net.then("bert.pooler.first", FirstPosition())
      .then("bert.pooler.dense", Linear(config.hidden_size, config.hidden_size))
      .then("bert.pooler.activation", activation_layer(Activation::tanh))
      .then("dropout", Dropout(config.classifier_dropout.value_or(config.hidden_dropout_prob)))
      .then("classifier", Linear(config.hidden_size, outputs));
  return net;
}

void BertClassification::resolve(Checker& check) {
  Transformer::resolve(check);
  if (new_head && !use_pretrained) check.fail("new_head", "no pretrained weights are loaded; remove this key");
}

std::int64_t BertClassification::output_size(const DataInfo& data, std::int64_t /*vocabulary*/,
                                             std::int64_t trained_outputs) const {
  // A reranker has one score for two classes.
  const bool keeps_score = trained_outputs == 1 && data.num_classes == 2;
  if (keeps_score && num_labels.value_or(num_classes.value_or(1)) == 1) return 1;
  const std::int64_t needed = loss.outputs_for(data, data.num_classes);
  const std::int64_t outputs = num_labels.value_or(num_classes.value_or(needed));
  if (num_labels && (data.has_classes() ? outputs < needed : outputs != needed)) {
    throw BadKey("num_labels", "is ", outputs, ", but the data has ",
                 data.has_classes() ? cat(needed, " classes") : "values", "; leave it out, or change the data's task");
  }
  return outputs;
}

std::unique_ptr<Objective> BertClassification::objective(const DataInfo& data, std::int64_t outputs,
                                                         const Dataset* training_data) const {
  return loss.objective(data, {outputs}, training_data, outputs);
}

}  // namespace trainctl
