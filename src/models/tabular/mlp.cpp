#include "models/tabular/mlp.h"

#include <c10/util/accumulate.h>

#include "base/error.h"
#include "base/text.h"
#include "nn/graph.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {

GraphModel::Network Mlp::network(const DataInfo& data, std::int64_t outputs) const {
  constexpr std::int64_t most_layers = 10'000;
  if (std::ssize(hidden) > most_layers) {
    throw BadKey("hidden", "has more than ", with_commas(most_layers), " layers; use fewer");
  }
  Graph net;
  net.then("flatten", Flatten());
  std::int64_t inputs = c10::multiply_integers(data.input_shape);
  int depth = 1;
  for (const std::int64_t width : hidden) {
    net.then(cat("fc", depth), Linear(inputs, width)).then(cat("relu", depth), Relu());
    if (dropout > 0) net.then(cat("dropout", depth), Dropout(dropout));
    inputs = width;
    ++depth;
  }
  net.then(cat("fc", depth), Linear(inputs, outputs));
  return {std::make_unique<Graph>(std::move(net)), {outputs}};
}

}  // namespace trainctl
