#include "core/model.h"

#include <unordered_map>

#include "base/text.h"
#include "config/node.h"
#include "core/autocast.h"
#include "core/counters.h"
#include "core/device.h"

namespace trainctl {
namespace {

void collect(const Child& parent, std::vector<Child>& layers, bool only_owners) {
  layers.push_back(parent);
  if (only_owners && parent.layer->names_all_tensors()) return;
  for (const Child& child : parent.layer->children()) {
    collect({dotted(parent.name, child.name), child.layer}, layers, only_owners);
  }
}

}  // namespace

std::vector<Child> all_layers(Layer& root) {
  std::vector<Child> layers;
  collect({"", &root}, layers, false);
  return layers;
}

bool StoreEntry::is_named_by(const std::string& pattern) const {
  return matches_name(pattern, name) ||
         std::ranges::any_of(aliases, [&](const std::string& alias) { return matches_name(pattern, alias); });
}

TensorStore gather_tensors(Layer& root) {
  TensorStore store;
  std::unordered_map<const void*, std::size_t> positions;
  std::vector<Child> owners;
  collect({"", &root}, owners, true);
  for (const auto& [path, layer] : owners) {
    for (const auto& [name, tensor, in_state_dict] : layer->tensors()) {
      if (!tensor.defined()) continue;
      const auto [known, is_new] = positions.try_emplace(tensor.unsafeGetTensorImpl(), store.size());
      if (is_new) {
        store.push_back({dotted(path, name), tensor, {}, in_state_dict, tensor.requires_grad()});
      } else {
        store[known->second].aliases.push_back(dotted(path, name));
      }
    }
  }
  return store;
}

std::int64_t count_parameters(const TensorStore& store) {
  std::int64_t count = 0;
  for (const StoreEntry& entry : store) count += entry.tensor.requires_grad() ? entry.tensor.numel() : 0;
  return count;
}

Tensor Model::summed_loss(const Tensors& outputs, const Batch& batch) const {
  const Autocast precision(device.type(), lower_type);
  if (batch.blend.empty()) return widened(objective->summed_loss(outputs, batch));
  Tensor sum;
  Batch plain = batch;
  for (const TargetPart& part : batch.blend) {
    plain.targets = part.targets;
    plain.smoothing = part.smoothing;
    const Tensor loss = widened(objective->summed_loss(outputs, plain));
    const NoAutocast exact;
    sum = sum.defined() ? sum.add(loss.mul(part.share)) : loss.mul(part.share);
  }
  return sum;
}

Tensors Model::forward(const Batch& batch, Mode mode, RandomKey key) const {
  const Context context = context_for(batch, mode, key);
  Tensors outputs = objective ? objective->run_model(*this, batch, context) : run(*root, batch.inputs, context);
  for (Tensor& output : outputs) output = widened(output);
  return outputs;
}

Tensors Model::run(Layer& part, Tensors inputs, const Context& context) const {
  for (Tensor& input : inputs) {
    if (input.is_floating_point() && input.dim() > 0) input = moved_to(input, device);
  }
  const Autocast precision(device.type(), lower_type);
  Tensors outputs = part.forward(inputs, context);
  finish_increments(context);
  return outputs;
}

}  // namespace trainctl
