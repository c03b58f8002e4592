#include "models/text/heads.h"

#include "nn/layers/norm_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/logit_chunks.h"
#include "nn/transformer/scored_rows.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {
namespace {

void add_final_norm(TextBackbone& backbone) {
  if (backbone.final_norm) backbone.graph.then(backbone.final_norm_name, std::move(backbone.final_norm));
}

void add_language_head(TextBackbone& backbone, const Architecture& model, std::int64_t vocabulary) {
  const LanguageHeadSpec& spec = model.language_head;
  Graph& net = backbone.graph;
  net.then("scored", ScoredRows());
  add_final_norm(backbone);
  if (!spec.dense.empty()) {
    net.then(spec.dense, Linear(model.width, model.width))
        .then(sibling_of(spec.dense, "act"), activation_layer(spec.activation))
        .then(spec.norm, LayerNorm(model.width, spec.norm_eps));
  }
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
  } else {
    net.then(sibling_of(spec.dense, "first"), FirstPosition());
  }
  add_final_norm(backbone);
  if (spec.input_dropout > 0) net.then("input_dropout", Dropout(spec.input_dropout));
  if (!spec.dense.empty()) {
    net.then(spec.dense, Linear(model.width, model.width))
        .then(sibling_of(spec.dense, "activation"), activation_layer(spec.activation))
        .then("dropout", Dropout(spec.dropout));
  }
  net.then(spec.output, Linear(model.width, outputs, spec.has_bias));
}

}  // namespace

Graph with_head(TextBackbone backbone, const Architecture& model, const Head& head) {
  if (head.kind == HeadKind::classifier) {
    add_classifier(backbone, model, head.outputs);
  } else {
    add_language_head(backbone, model, head.outputs);
  }
  return std::move(backbone.graph);
}

std::vector<std::string> head_layers(const Architecture& model, HeadKind kind) {
  const LanguageHeadSpec& language = model.language_head;
  std::vector<std::string> names = kind == HeadKind::classifier
                                       ? std::vector{model.classifier.dense, model.classifier.output}
                                       : std::vector{language.dense, language.norm, language.bias};
  std::erase(names, "");
  return names;
}

std::string python_class_of(const Architecture& model, HeadKind kind) {
  return kind == HeadKind::classifier ? model.python_prefix + "ForSequenceClassification" : model.language_model_class;
}

}  // namespace trainctl
