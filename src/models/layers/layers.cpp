#include "models/layers/layers.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

#include "core/model.h"
#include "core/tensor_source.h"
#include "nn/graph.h"

namespace trainctl {

namespace {

bool has_embedding(const Selection& list) {
  return std::ranges::any_of(list.entries, [](const Selection::Entry& entry) {
    const auto holds_one = [](const Field& field) {
      return field.selection != nullptr && has_embedding(*field.selection);
    };
    return static_cast<const LayerHparams&>(*entry.hparams).takes_integers() ||
           std::ranges::any_of(Fields(*entry.hparams), holds_one);
  });
}

/// Tries a copy of the network on rows of ids that differ only from some position on.
void require_causal(Graph& copy, const DataInfo& data, RandomKey key) {
  const std::int64_t length = data.input_shape[0];
  if (length < 2 || data.target.num_classes < 2) return;
  initialize_layers(copy, key);
  for (const StoreEntry& entry : gather_tensors(copy)) materialized(entry.tensor);
  const at::NoGradGuard no_grad;
  const Tensor ids = at::zeros({1, length}, at::kLong);
  const Tensor before = copy.forward({ids}, {})[0];
  const std::int64_t axis = before.size(1) == length ? 1 : 2;
  // An odd cut falls inside any block of positions whose size is even.
  for (const std::int64_t cut : {std::int64_t{1}, (length / 4 * 2) + 1}) {
    const Tensor changed = ids.clone();
    changed.slice(1, cut).fill_(1);
    if (copy.forward({changed}, {})[0].slice(axis, 0, cut).allclose(before.slice(axis, 0, cut), 1e-4, 1e-5)) continue;
    throw BadKey("net",
                 "its output for a position changes with later tokens, so it would read the next token from its ",
                 "input; set causal: true in attention and transformer, and mix positions by those, lstm or gru alone");
  }
}

}  // namespace

Model Layers::build(const DataInfo& data, RandomKey key, const ModelSources& sources) const {
  Model model = GraphModel::build(data, key, sources);
  const bool is_new_run = sources.stored == nullptr && sources.training_data != nullptr;
  if (is_new_run && data.target.kind == TargetKind::next_tokens && has_embedding(net)) {
    require_causal(*network(data, model.num_classes).graph, data, key);
  }
  return model;
}

GraphModel::Network Layers::network(const DataInfo& data, std::int64_t outputs) const {
  LayerSite::Sizes sizes{.values = {{"outputs", outputs}}};
  if (width) sizes.values["width"] = *width;
  if (depth) sizes.values["depth"] = *depth;
  const bool takes_integers = data.has_integer_input() && has_embedding(net);
  LayerSite site{.shape = data.input_shape,
                 .is_integer = takes_integers,
                 .vocabulary = takes_integers ? data.inputs[0].vocabulary : 0,
                 .text_length = data.kind == DataKind::text ? data.input_shape[0] : 0,
                 .predicts_next_token = data.target.kind == TargetKind::next_tokens,
                 .sizes = &sizes};
  auto graph = std::make_unique<Graph>(build_sequence(net, "net", site));
  for (const char* name : {"width", "depth"}) {
    if (sizes.values.contains(name) && !sizes.used.contains(name)) {
      throw BadKey(name, "no layer uses it; write ", name, " as a layer's size, or remove it");
    }
  }
  return {std::move(graph), site.shape, takes_integers};
}

}  // namespace trainctl
