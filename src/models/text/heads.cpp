#include "models/text/heads.h"

#include "nn/layers/norm_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/logit_chunks.h"
#include "nn/transformer/padding.h"
#include "nn/transformer/pooling.h"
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
  net.then("padded", RestorePadding()).then("scored", ScoredRows());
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
  net.then("padded", RestorePadding());
  if (model.is_causal()) {
    net.then("last", LastToken());
  } else if (spec.pools_by_mean) {
    net.then("mean", PoolTokens({Pooling::mean}));
  } else {
    net.then(sibling_of(spec.transform.dense, "first"), FirstPosition());
  }
  add_final_norm(backbone);
  if (spec.input_dropout > 0) net.then("input_dropout", Dropout(spec.input_dropout));
  add_transform(net, spec.transform, model.width);
  if (!spec.transform.dense.empty()) net.then("dropout", Dropout(spec.dropout));
  net.then(spec.output, Linear(model.width, outputs, spec.has_bias));
}

void add_token_classifier(TextBackbone& backbone, const Architecture& model, std::int64_t outputs) {
  const TokenClassifierSpec& spec = model.token_classifier;
  Graph& net = backbone.graph;
  add_final_norm(backbone);
  add_transform(net, spec.transform, model.width);
  net.then("dropout", Dropout(spec.dropout))
      .then(spec.output, Linear(model.width, outputs))
      .then("padded", RestorePadding());
}

void add_pooling(TextBackbone& backbone, const Architecture& model, const SentenceEncoding& sentences) {
  Graph& net = backbone.graph;
  add_final_norm(backbone);
  // The bare class of `transformers` has no prefix in its names.
  for (Graph::Step& step : net.steps) {
    if (step.name.starts_with(model.base_prefix)) step.name.erase(0, model.base_prefix.size());
  }
  net.then("padded", RestorePadding()).then("pooling", PoolTokens(sentences.pooling, sentences.normalizes));
}

}  // namespace

Graph with_head(TextBackbone backbone, const Architecture& model, const Head& head, const SentenceEncoding* sentences) {
  switch (head.kind) {
    case HeadKind::classifier: add_classifier(backbone, model, head.outputs); break;
    case HeadKind::token_classifier: add_token_classifier(backbone, model, head.outputs); break;
    case HeadKind::pooling: add_pooling(backbone, model, *sentences); break;
    default: add_language_head(backbone, model, head.outputs);
  }
  return std::move(backbone.graph);
}

std::vector<std::string> head_layers(const Architecture& model, HeadKind kind) {
  switch (kind) {
    case HeadKind::classifier: return layers_of_head(model.classifier.transform, model.classifier.output);
    case HeadKind::token_classifier:
      return layers_of_head(model.token_classifier.transform, model.token_classifier.output);
    case HeadKind::pooling: return {};
    default: return layers_of_head(model.language_head.transform, model.language_head.bias);
  }
}

std::string label_layer(const Architecture& model, HeadKind kind) {
  if (kind == HeadKind::classifier) return model.classifier.output;
  return kind == HeadKind::token_classifier ? model.token_classifier.output : "";
}

std::string python_class_of(const Architecture& model, HeadKind kind) {
  switch (kind) {
    case HeadKind::classifier: return model.python_prefix + "ForSequenceClassification";
    case HeadKind::token_classifier: return model.python_prefix + "ForTokenClassification";
    case HeadKind::pooling: return model.python_prefix + "Model";
    default: return model.language_model_class;
  }
}

}  // namespace trainctl
