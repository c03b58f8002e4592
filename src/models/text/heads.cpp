#include "models/text/heads.h"

#include "nn/layers/norm_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/logit_chunks.h"
#include "nn/transformer/padding.h"
#include "nn/transformer/scored_rows.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {
namespace {

void add_final_norm(TextBackbone& backbone) {
  if (backbone.final_norm) backbone.graph.then(backbone.final_norm_name, std::move(backbone.final_norm));
}

void add_transform(Graph& net, const HeadTransform& spec, std::int64_t width) {
  if (spec.dense.empty()) return;
  net.then(spec.dense, Linear(width, width, spec.has_dense_bias))
      .then(sibling_of(spec.dense, "activation"), activation_layer(spec.activation));
  if (spec.norm.empty()) return;
  const Tensor bias = spec.has_norm_bias ? new_parameter({width}) : Tensor();
  net.then(spec.norm, LayerNorm(new_parameter({width}), bias, spec.norm_eps));
}

std::vector<std::string> layers_of_head(const HeadTransform& transform, const std::string& last) {
  std::vector<std::string> names = {transform.dense, transform.norm, last};
  std::erase(names, "");
  return names;
}

void add_language_head(TextBackbone& backbone, const Architecture& model, std::int64_t vocabulary) {
  const LanguageHeadSpec& spec = model.language_head;
  Graph& net = backbone.graph;
  net.then("scored", ScoredRows());
  add_final_norm(backbone);
  add_transform(net, spec.transform, model.width);
  const bool is_large = vocabulary >= large_vocabulary;
  Graph chunked;
  Graph& end = is_large ? chunked : net;
  end.then(spec.output, spec.is_tied ? Linear(backbone.embedding, Tensor()) : Linear(model.width, vocabulary, false));
  if (!spec.bias.empty()) end.then(spec.bias, AddedParameter({vocabulary}));
  if (spec.soft_cap) end.then("capped", SoftCap(*spec.soft_cap));
  chunked.vocabulary = vocabulary;
  // Without a name, it adds nothing to those of its layers.
  if (is_large) net.then("", std::move(chunked));
}

void add_classifier(TextBackbone& backbone, const Architecture& model, std::int64_t outputs) {
  const ClassifierSpec& spec = model.classifier;
  Graph& net = backbone.graph;
  if (model.is_causal()) {
    net.then("last", LastToken());
  } else if (spec.pools_by_mean) {
    net.then("mean", MeanOfTokens());
  } else {
    net.then(sibling_of(spec.transform.dense, "first"), FirstPosition());
  }
  add_final_norm(backbone);
  if (spec.input_dropout > 0) net.then("input_dropout", Dropout(spec.input_dropout));
  add_transform(net, spec.transform, model.width);
  if (!spec.transform.dense.empty()) net.then("dropout", Dropout(spec.dropout));
  net.then(spec.output, Linear(model.width, outputs, spec.has_bias));
}

}  // namespace

Graph with_head(TextBackbone backbone, const Architecture& model, const Head& head) {
  backbone.graph.then("padded", RestorePadding());
  if (head.kind == HeadKind::classifier) {
    add_classifier(backbone, model, head.outputs);
  } else {
    add_language_head(backbone, model, head.outputs);
  }
  return std::move(backbone.graph);
}

Graph with_token_classifier(TextBackbone backbone, const Architecture& model, std::int64_t outputs) {
  const TokenClassifierSpec& spec = model.token_classifier;
  Graph& net = backbone.graph;
  add_final_norm(backbone);
  add_transform(net, spec.transform, model.width);
  net.then("dropout", Dropout(spec.dropout))
      .then(spec.output, Linear(model.width, outputs))
      .then("padded", RestorePadding());
  return std::move(net);
}

Graph last_hidden_state(TextBackbone backbone) {
  add_final_norm(backbone);
  backbone.graph.then("padded", RestorePadding());
  return std::move(backbone.graph);
}

std::vector<std::string> head_layers(const Architecture& model, HeadKind kind) {
  if (kind == HeadKind::classifier) return layers_of_head(model.classifier.transform, model.classifier.output);
  return layers_of_head(model.language_head.transform, model.language_head.bias);
}

std::vector<std::string> token_classifier_layers(const Architecture& model) {
  return layers_of_head(model.token_classifier.transform, model.token_classifier.output);
}

std::string python_class_of(const Architecture& model, HeadKind kind) {
  return kind == HeadKind::classifier ? model.python_prefix + "ForSequenceClassification" : model.language_model_class;
}

}  // namespace trainctl
