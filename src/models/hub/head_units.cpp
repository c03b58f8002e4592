#include "models/hub/head_units.h"

namespace trainctl {
namespace {

void rescale_head(const Model& model, double factor, double offset) {
  const std::string& layer = model.transformers.value().output_layer;
  for (const StoreEntry& entry : gather_tensors(*model.root)) {
    const bool is_bias = entry.name == layer + ".bias";
    if (is_bias || entry.name == layer + ".weight" || entry.name == layer + ".lora_B.weight") {
      materialized(entry.tensor).mul_(factor).add_(is_bias ? offset : 0);
    }
  }
}

}  // namespace

void give_head_own_units(const Model& model, const TargetInfo& target) {
  if (!target.has_classes()) rescale_head(model, target.stddev, target.mean);
}

void standardise_head(const Model& model, const TargetInfo& target) {
  if (!target.has_classes()) rescale_head(model, 1 / target.stddev, -target.mean / target.stddev);
}

}  // namespace trainctl
