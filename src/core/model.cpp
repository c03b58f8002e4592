#include "core/model.h"

#include <unordered_map>

namespace trainctl {
namespace {

std::string path_of(const std::string& parent, const std::string& name) {
  return parent.empty() ? name : parent + '.' + name;
}

void collect(const Child& parent, std::vector<Child>& layers) {
  layers.push_back(parent);
  for (const Child& child : parent.layer->children()) collect({path_of(parent.name, child.name), child.layer}, layers);
}

}  // namespace

std::vector<Child> all_layers(Layer& root) {
  std::vector<Child> layers;
  collect({"", &root}, layers);
  return layers;
}

TensorStore gather_tensors(Layer& root) {
  TensorStore store;
  std::unordered_map<const void*, std::size_t> positions;
  for (const auto& [path, layer] : all_layers(root)) {
    for (const auto& [name, tensor] : layer->tensors()) {
      if (!tensor.defined()) continue;
      const auto [known, is_new] = positions.try_emplace(tensor.unsafeGetTensorImpl(), store.size());
      if (is_new) {
        store.push_back({path_of(path, name), tensor});
      } else {
        store[known->second].aliases.push_back(path_of(path, name));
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

}  // namespace trainctl
