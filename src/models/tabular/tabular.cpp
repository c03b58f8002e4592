#include "models/tabular/tabular.h"

#include "base/error.h"
#include "base/text.h"
#include "core/model.h"
#include "models/tabular/column_fitting.h"
#include "nn/graph.h"
#include "nn/layers/column_embedding.h"
#include "nn/layers/ensemble_layers.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {

void Tabular::describe(Fields& f) {
  f("hidden", hidden, "Width of each hidden layer.", {.min = 1, .since = 2});
  f("members", members, "Size of the ensemble. Members share the hidden layers, and each takes as long as the first.",
    {.min = 1, .max = 1024, .since = 2});
  f("embedding_width", embedding_width, "Length of each column's vector.", {.min = 1, .max = 4096, .since = 2});
  f("bins", bins, "A number's embedding has a piecewise linear part for each of these counts of quantile bins.",
    {.min = 1, .max = 65536, .since = 2});
  f("dropout", dropout, "Share of each hidden layer's outputs dropped in training.",
    {.min = 0, .below = 1, .since = 2});
  GraphModel::describe(f);
}

ModelNeeds Tabular::needs(const Assets* /*stored*/) const {
  ModelNeeds wanted;
  wanted.takes_category_codes = true;
  return wanted;
}

Model Tabular::build(const DataInfo& data, RandomKey weights_key, const ModelSources& sources) const {
  Model model = GraphModel::build(data, weights_key, sources);
  model.ensemble_size = members;
  if (sources.training_data == nullptr) return model;
  for (const Child& child : model.root->children()) {
    if (const auto* embedding = dynamic_cast<const ColumnEmbedding*>(child.layer)) {
      fit_columns(*sources.training_data, input_columns(data), embedding->layout());
    }
  }
  return model;
}

GraphModel::Network Tabular::network(const DataInfo& data, std::int64_t outputs) const {
  constexpr std::size_t most_entries = 100;
  if (hidden.size() > most_entries) throw BadKey("hidden", "has more than ", most_entries, " layers; use fewer");
  if (bins.size() > most_entries) throw BadKey("bins", "has more than ", most_entries, " entries; use fewer");
  if (data.kind == DataKind::text) throw BadKey("", "takes columns, but the data is text; use a text model");
  std::vector<std::int64_t> codes;
  for (const InputColumn& column : input_columns(data)) codes.push_back(column.codes);
  std::int64_t inputs = std::ssize(codes) * embedding_width;
  Graph net;
  net.then("embedding", ColumnEmbedding(std::move(codes), embedding_width, bins));
  net.then("members", EnsembleInput(members, inputs));
  for (int depth = 1; const std::int64_t width : hidden) {
    net.then(cat("fc", depth), Linear(inputs, width)).then(cat("relu", depth), Relu());
    if (dropout > 0) net.then(cat("dropout", depth), Dropout(dropout));
    inputs = width;
    ++depth;
  }
  net.then("head", EnsembleOutput(members, inputs, outputs));
  return {std::make_unique<Graph>(std::move(net)), {outputs}};
}

}  // namespace trainctl
