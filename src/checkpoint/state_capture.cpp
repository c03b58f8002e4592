#include "checkpoint/state_capture.h"

#include <ATen/ops/empty.h>

namespace trainctl {

namespace {

void note_slice(const std::string& name, const RowShard& rows, Checkpoint& checkpoint) {
  if (rows.is_part()) checkpoint.slices[name] = {rows.begin(), rows.total_rows};
}

}  // namespace

void StateCapture::keep_originals(TensorStore& model, const fs::path& scratch) {
  StoredTensors own;
  for (StoreEntry& entry : model) {
    const TensorSource original = std::exchange(entry.original, {});
    if (!original) continue;
    const std::int64_t first = entry.placement.held_rows().begin() * entry.shape[1];
    own[entry.name] = stored_tensor(original.from(first), entry.held_shape());
  }
  if (own.empty()) return;
  const ScratchFile name(scratch);
  File file = File::to_append(scratch);
  SafetensorsWriter(own, {}).write(file);
  originals_ = map_safetensors(scratch);
}

void StateCapture::store(const std::string& name, const Tensor& tensor, const RowShard& rows, Checkpoint& checkpoint) {
  note_slice(name, rows, checkpoint);
  if (!copies_) {
    checkpoint.tensors[name] = stored_tensor(tensor);
    return;
  }
  Tensor& copy = memory_[name];
  if (!copy.defined()) copy = at::empty(tensor.sizes(), tensor.scalar_type());
  checkpoint.tensors[name] = stored_tensor(copy.copy_(tensor.tensor_data()));
}

void StateCapture::store_model(const TensorStore& model, const std::function<bool(const StoreEntry&)>& is_in_base,
                               Checkpoint& checkpoint) {
  for (const StoreEntry& entry : model) {
    if (!strategy_.saves(entry)) continue;
    const std::string prefix = entry.in_state_dict ? "model." : "state.model.";
    const std::string name = prefix + entry.name;
    for (const std::string& alias : entry.aliases) checkpoint.aliases[prefix + alias] = name;
    if (is_in_base(entry)) {
      checkpoint.tensors.erase(name);
    } else if (!entry.placement.is_frozen) {
      store(name, entry.tensor, entry.placement.held_rows(), checkpoint);
    } else {
      note_slice(name, entry.placement.held_rows(), checkpoint);
      checkpoint.tensors[name] =
          originals_.contains(entry.name) ? originals_.at(entry.name) : stored_tensor(entry.tensor);
    }
  }
}

void StateCapture::store_optimizer(const Optimizer& optimizer, const TensorStore& model, Checkpoint& checkpoint) {
  std::map<std::string, RowShard> own;
  for (const StoreEntry& entry : model) {
    if (strategy_.saves_state_of(entry)) own[entry.name] = entry.placement.shard;
  }
  for (const auto& [key, tensor] : optimizer.state()) {
    const auto rows = own.find(parameter_of(key));
    // A count of steps is the same for all of a parameter's shards.
    if (rows == own.end() || (tensor.dim() == 0 && rows->second.index > 0)) continue;
    store("optimizer." + key, tensor, tensor.dim() == 0 ? RowShard() : rows->second, checkpoint);
  }
}

void StateCapture::store_algorithms(const AlgorithmTensors& algorithms, const TensorStore& model,
                                    Checkpoint& checkpoint) {
  for (const auto& [algorithm, tensors] : algorithms) {
    for (const StoreEntry& entry : model) {
      if (!tensors.contains(entry.name) || !strategy_.saves(entry)) continue;
      store(cat("state.", algorithm, '.', entry.name), tensors.at(entry.name), entry.placement.held_rows(), checkpoint);
    }
  }
}

}  // namespace trainctl
