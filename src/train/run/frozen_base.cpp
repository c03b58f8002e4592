#include "train/run/frozen_base.h"

#include "base/log.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/config.h"
#include "models/hub/pretrained.h"

namespace trainctl {

namespace {

/// Rank 0's, since another node may have met the branch at another commit.
std::optional<BaseWeights> shared_base(const Model& model) {
  const auto found = model.assets.find(BaseWeights::asset);
  std::string record = found != model.assets.end() ? found->second : "";
  if (dist::is_distributed()) dist::share(record);
  if (record.empty()) return std::nullopt;
  return BaseWeights::among({{BaseWeights::asset, record}}, "the checkpoint");
}

}  // namespace

FrozenBase::FrozenBase(const SaveSettings& settings, const Model& model, const TensorStore& tensors) {
  const std::optional<BaseWeights> known = shared_base(model);
  // A folder may be overwritten or deleted, and a commit of the Hub cannot change.
  if (settings.base_weights.value_or(!known || !known->is_on_hub())) return;
  if (known) base_ = *known;

  std::map<std::string, BaseWeights::Entry> held;
  bool has_parameters = false;
  for (const StoreEntry& entry : tensors) {
    if (!holds(entry)) continue;
    held[entry.name] = base_.tensors.at(entry.name);
    has_parameters = has_parameters || entry.is_parameter;
  }
  // Buffers alone are no reason to depend on a base.
  if (!has_parameters) held.clear();
  base_.tensors = std::move(held);
  if (has_parameters) {
    log::info("checkpoints leave the frozen weights to ", base_.name(), "; save_base_weights=true keeps them whole");
  } else if (settings.base_weights) {
    log::warning("save_base_weights: no frozen weight is known to be a pretrained model's, so checkpoints stay whole");
  }
}

Assets FrozenBase::assets_of(const Model& model) const {
  Assets assets = model.assets;
  assets.erase(BaseWeights::asset);
  if (!base_.tensors.empty()) assets[BaseWeights::asset] = base_.to_json();
  return assets;
}

bool FrozenBase::holds(const StoreEntry& entry) const {
  const auto found = base_.tensors.find(entry.name);
  return found != base_.tensors.end() && !entry.tensor.requires_grad() && entry.in_state_dict &&
         checksum_of(entry.tensor) == found->second.checksum;
}

}  // namespace trainctl
