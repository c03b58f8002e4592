#include "train/run/frozen_base.h"

#include "base/log.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/config.h"
#include "models/hub/pretrained.h"

namespace trainctl {

namespace {

/// Those of the base's tensors that the model has frozen and unchanged. Buffers alone are no reason to depend on it.
BaseWeights unchanged_part(BaseWeights base, const TensorStore& tensors) {
  std::optional<Weights> files;
  std::map<std::string, BaseWeights::Entry> held;
  bool has_parameters = false;
  const bool freezes = std::ranges::any_of(tensors, [](const StoreEntry& entry) { return entry.placement.is_frozen; });
  for (const StoreEntry& entry : tensors) {
    const auto found = base.tensors.find(entry.name);
    if (!freezes || found == base.tensors.end() || entry.tensor.requires_grad() || !entry.in_state_dict) continue;
    BaseWeights::Entry own = found->second;
    if (own.checksum.empty()) {
      if (!files) files = base.open(false, "the run");
      const auto stored = files->find(own.name);
      if (stored == files->end()) continue;
      own.checksum = base_checksum(source_for(entry, stored->second, base.name()), stored->second.shape);
    }
    if (base_checksum(source_of(entry.tensor), entry.shape) != own.checksum) continue;
    held[entry.name] = own;
    has_parameters = has_parameters || entry.is_parameter;
  }
  if (!has_parameters) held.clear();
  base.tensors = std::move(held);
  return base;
}

/// As JSON. Empty if checkpoints stay whole.
std::string part_to_leave(const SaveSettings& settings, const Model& model, const TensorStore& tensors) {
  const std::optional<BaseWeights> known = BaseWeights::among(model.assets, "the checkpoint");
  // A folder may be overwritten or deleted, and a commit of the Hub cannot change.
  if (settings.base_weights.value_or(!known || !known->is_on_hub())) return "";
  const BaseWeights held = known ? unchanged_part(*known, tensors) : BaseWeights();
  if (!held.tensors.empty()) {
    log::info("checkpoints leave the frozen weights to ", held.name(), "; save_base_weights=true keeps them whole");
    return held.to_json();
  }
  if (settings.base_weights) {
    log::warning("save_base_weights: no frozen weight is known to be a pretrained model's, so checkpoints stay whole");
  }
  return "";
}

}  // namespace

FrozenBase::FrozenBase(const SaveSettings& settings, const Model& model, const TensorStore& tensors) {
  // Rank 0's, since another node may have met the branch at another commit.
  std::string record = dist::is_rank0() ? part_to_leave(settings, model, tensors) : "";
  if (dist::is_distributed()) dist::share(record);
  if (!record.empty()) base_ = BaseWeights::among({{BaseWeights::asset, record}}, "the checkpoint").value();
}

Assets FrozenBase::assets_of(const Model& model) const {
  Assets assets = model.assets;
  assets.erase(BaseWeights::asset);
  if (!base_.tensors.empty()) assets[BaseWeights::asset] = base_.to_json();
  return assets;
}

bool FrozenBase::holds(const StoreEntry& entry) const {
  const auto found = base_.tensors.find(entry.name);
  return found != base_.tensors.end() &&
         (entry.is_parameter || base_checksum(source_of(entry.tensor), entry.shape) == found->second.checksum);
}

}  // namespace trainctl
