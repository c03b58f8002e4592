#include "checkpoint/tensor_state.h"

#include <ATen/ops/from_blob.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "base/log.h"

namespace trainctl {
namespace {

using Dtype = std::pair<std::string_view, at::ScalarType>;
constexpr std::array<Dtype, 10> dtypes = {{{"F32", at::kFloat},
                                           {"F64", at::kDouble},
                                           {"F16", at::kHalf},
                                           {"BF16", at::kBFloat16},
                                           {"I64", at::kLong},
                                           {"I32", at::kInt},
                                           {"I16", at::kShort},
                                           {"I8", at::kChar},
                                           {"U8", at::kByte},
                                           {"BOOL", at::kBool}}};

void store(const Tensor& tensor, StoredTensor& stored) {
  const Tensor dense = tensor.tensor_data().cpu().contiguous();
  stored.dtype = std::ranges::find(dtypes, dense.scalar_type(), &Dtype::second)->first;
  stored.shape = dense.sizes().vec();
  stored.bytes.assign(static_cast<const char*>(dense.const_data_ptr()), dense.nbytes());
}

void restore(const StoredTensor& stored, const std::string& place, const Tensor& tensor) {
  const auto* dtype = std::ranges::find(dtypes, stored.dtype, &Dtype::first);
  if (dtype == dtypes.end()) {
    throw Error(ExitCode::bad_data, place, " has the type ", stored.dtype, "; convert it to F32");
  }
  if (stored.shape != tensor.sizes().vec()) {
    throw Error(ExitCode::bad_data, place, " has shape ", shape_text(stored.shape), ", but this model needs ",
                shape_text(tensor.sizes()), "; use the model that it was saved from");
  }
  tensor.tensor_data().copy_(at::from_blob(const_cast<char*>(stored.bytes.data()), stored.shape, dtype->second));
}

std::string few_of(const std::set<std::string>& names) {
  constexpr std::size_t most = 4;
  const std::vector<std::string> first(
      names.begin(), std::next(names.begin(), static_cast<std::ptrdiff_t>(std::min(most, names.size()))));
  return join(first, ", ") + (names.size() > most ? cat(" and ", names.size() - most, " more") : "");
}

/// The names of the stored tensors under `prefix`, without it.
std::set<std::string> names_under(const Checkpoint& checkpoint, std::string_view prefix) {
  std::set<std::string> names;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (name.starts_with(prefix)) names.insert(name.substr(prefix.size()));
  }
  return names;
}

}  // namespace

void store_tensors(const TensorStore& model, const Optimizer* optimizer, Checkpoint& checkpoint) {
  for (const StoreEntry& entry : model) {
    store(entry.tensor, checkpoint.tensors["model." + entry.name]);
    for (const std::string& alias : entry.aliases) checkpoint.aliases["model." + alias] = "model." + entry.name;
  }
  if (optimizer == nullptr) return;
  for (const auto& [name, tensor] : optimizer->state()) store(tensor, checkpoint.tensors["optimizer." + name]);
}

void restore_model(const Checkpoint& checkpoint, const std::string& name, const TensorStore& model, bool strict) {
  std::set<std::string> unused = names_under(checkpoint, "model.");
  std::set<std::string> missing;
  for (const StoreEntry& entry : model) {
    std::vector<std::string> names = entry.aliases;
    names.push_back(entry.name);
    bool is_found = false;
    for (const std::string& own : names) {
      const auto alias = checkpoint.aliases.find("model." + own);
      const auto stored = checkpoint.tensors.find(alias != checkpoint.aliases.end() ? alias->second : "model." + own);
      if (stored == checkpoint.tensors.end()) continue;
      restore(stored->second, cat(name, ": ", own), entry.tensor);
      unused.erase(stored->first.substr(std::strlen("model.")));
      is_found = true;
    }
    if (!is_found) missing.insert(entry.name);
  }
  if (missing.size() == model.size()) {
    throw Error(ExitCode::bad_data, name, ": none of its weights (", few_of(unused), ") is one of this model's (",
                few_of(missing), "); use the model that it was saved from");
  }
  std::vector<std::string> differences;
  if (!missing.empty()) differences.push_back("it lacks " + few_of(missing));
  if (!unused.empty()) differences.push_back("the model has no " + few_of(unused));
  if (differences.empty()) return;
  if (strict) {
    throw Error(ExitCode::bad_data, name, ": ", join(differences, ", and "),
                "; use the model that it was saved from, or load_weights_only without load_strict_model_weights");
  }
  log::warning(name, ": ", join(differences, ", and "));
}

void restore_optimizer(const Checkpoint& checkpoint, const std::string& name, const Optimizer& optimizer) {
  const NamedTensors state = optimizer.state();
  std::set<std::string> different = names_under(checkpoint, "optimizer.");
  for (const auto& [key, tensor] : state) {
    if (different.erase(key) == 0) different.insert(key);
  }
  if (!different.empty()) {
    throw Error(ExitCode::bad_recipe, "optimizer: keeps other state than ", name, " holds (", few_of(different),
                "); keep the model and the optimizer as they were, or start a new run with load_path and "
                "load_weights_only=true");
  }
  for (const auto& [key, tensor] : state) {
    restore(checkpoint.tensors.at("optimizer." + key), cat(name, ": ", key), tensor);
  }
}

}  // namespace trainctl
