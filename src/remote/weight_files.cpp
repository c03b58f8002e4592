#include "remote/weight_files.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/mapped_file.h"
#include "io/files/json_tree.h"
#include "io/tensors/torch_file.h"

namespace trainctl {
namespace {

constexpr std::array<const char*, 2> weight_file_names = {"model.safetensors", "pytorch_model.bin"};

void add_file(const fs::path& path, Weights& weights) {
  const auto file = std::make_shared<MappedFile>(path);
  if (file->bytes().starts_with("version https://git-lfs")) {
    throw Error(ExitCode::bad_data, path, ": is only Git LFS's pointer to the weights; run git lfs pull in its folder");
  }
  if (path.extension() != ".safetensors") {
    const auto tensors = std::make_shared<StoredTensors>(read_torch_weights(file, path));
    for (const auto& [name, tensor] : *tensors) {
      weights[name] = {.dtype = tensor.dtype, .shape = tensor.shape, .bytes = tensor.bytes.view(), .owner = tensors};
    }
    return;
  }
  const ArrayFile arrays(path);
  for (const std::string& name : arrays.names()) weights[name] = arrays.array(name);
}

std::set<std::string> shards_in(const fs::path& index_file) {
  const Node index = read_json_object(index_file, index_file);
  const Node* places = index.find("weight_map");
  if (places == nullptr) throw Error(ExitCode::bad_data, index_file, ": has no weight_map; save the model again");
  std::set<std::string> shards;
  for (const Node& place : places->children) shards.insert(place.text);
  return shards;
}

}  // namespace

Weights read_pretrained_weights(Repository& repository) {
  Weights weights;
  for (const std::string name : weight_file_names) {
    if (const auto whole = repository.find(name)) {
      add_file(*whole, weights);
      return weights;
    }
    if (const auto index = repository.find(name + ".index.json")) {
      for (const std::string& shard : shards_in(*index)) add_file(repository.get(shard), weights);
      return weights;
    }
  }
  repository.report_missing("model.safetensors");
}

bool has_pretrained_weights(Repository& repository) {
  const auto is_there = [&](const std::string& file) { return repository.find(file).has_value(); };
  for (const std::string name : weight_file_names) {
    if (is_there(name)) return true;
    if (const auto index = repository.find(name + ".index.json")) {
      return std::ranges::all_of(shards_in(*index), is_there);
    }
  }
  return false;
}

Weights read_adapter_weights(Repository& repository) {
  Weights weights;
  for (const char* name : {"adapter_model.safetensors", "adapter_model.bin"}) {
    if (const auto file = repository.find(name)) {
      add_file(*file, weights);
      return weights;
    }
  }
  repository.report_missing("adapter_model.safetensors");
}

}  // namespace trainctl
