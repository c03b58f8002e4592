#include "models/layers/layers.h"

#include <algorithm>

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

}  // namespace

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
