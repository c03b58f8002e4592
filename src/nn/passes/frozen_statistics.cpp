#include "nn/passes/frozen_statistics.h"

#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "core/model.h"
#include "nn/exported/operator_call.h"
#include "nn/graph.h"
#include "nn/layers/stateless_layers.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {
namespace {

constexpr const char* asset_name = "frozen_statistics.json";

using Names = std::set<std::string>;

/// A layer that normalises with running statistics. An exported model has one in each of its graphs.
struct Norm {
  Layer* layer = nullptr;
  StoreEntry running_mean;
  TensorStore parameters;
};

const StoreEntry& entry_of(const Tensor& tensor, const TensorStore& store) {
  return *std::ranges::find_if(store, [&](const StoreEntry& entry) { return entry.tensor.is_same(tensor); });
}

std::vector<Norm> find_norms(Layer& root, const TensorStore& store) {
  std::vector<Norm> norms;
  for (const Child& child : all_layers(root)) {
    const std::vector<OwnTensor> tensors = child.layer->tensors();
    if (child.layer->names_all_tensors() || std::ranges::count(tensors, "running_mean", &OwnTensor::name) == 0) {
      continue;
    }
    Norm& norm = norms.emplace_back(child.layer);
    for (const OwnTensor& own : tensors) {
      if (own.name == "running_mean") norm.running_mean = entry_of(own.tensor, store);
      if (own.tensor.defined() && own.tensor.requires_grad()) norm.parameters.push_back(entry_of(own.tensor, store));
    }
  }
  return norms;
}

/// A norm without parameters goes by the name of its statistics.
Names untrained_among(const std::vector<Norm>& norms, const std::vector<std::string>& freeze,
                      const std::vector<std::string>& trained) {
  const auto is_untrained = [&](const StoreEntry& entry) {
    const auto names_it = [&](const std::string& pattern) { return entry.is_named_by(pattern); };
    return std::ranges::any_of(freeze, names_it) || (!trained.empty() && std::ranges::none_of(trained, names_it));
  };
  Names names;
  for (const Norm& norm : norms) {
    if (norm.parameters.empty() ? is_untrained(norm.running_mean)
                                : std::ranges::all_of(norm.parameters, is_untrained)) {
      names.insert(norm.running_mean.name);
    }
  }
  return names;
}

Names listed_in(const Assets& stored) {
  if (!stored.contains(asset_name)) return {};
  try {
    return nlohmann::json::parse(stored.at(asset_name)).get<Names>();
  } catch (const nlohmann::json::exception&) {
    throw Error(ExitCode::bad_data, "the checkpoint's ", asset_name, ": is damaged; use another checkpoint");
  }
}

/// An exported graph adds to `num_batches_tracked` in a step of its own.
void stop_counting_batches(Layer& root, const Names& frozen, const TensorStore& store) {
  std::vector<Graph*> graphs;
  for (const Child& child : all_layers(root)) {
    if (auto* graph = dynamic_cast<Graph*>(child.layer)) graphs.push_back(graph);
  }
  for (Graph* graph : graphs) {
    for (Graph::Step& step : graph->steps) {
      if (step.layer->kind() != "add_" || step.layer->tensors().size() != 1) continue;
      Tensor counter = step.layer->tensors()[0].tensor;
      const std::string& name = entry_of(counter, store).name;
      if (!frozen.contains(replace_all(name, "num_batches_tracked", "running_mean"))) continue;
      step.layer = std::make_unique<Function>("tensor", "", [counter](const Tensors& /*none*/) { return counter; });
    }
  }
}

}  // namespace

void freeze_statistics(Model& model, const std::vector<std::string>& freeze, const Assets* stored) {
  if (freeze.empty() && model.trained.empty()) return;
  const TensorStore store = gather_tensors(*model.root);
  const std::vector<Norm> norms = find_norms(*model.root, store);
  const Names frozen = stored != nullptr ? listed_in(*stored) : untrained_among(norms, freeze, model.trained);
  if (frozen.empty()) return;
  for (const Norm& norm : norms) {
    if (!frozen.contains(norm.running_mean.name)) continue;
    if (auto* batch_norm = dynamic_cast<BatchNorm*>(norm.layer)) {
      batch_norm->is_frozen = true;
    } else {
      use_running_statistics(*norm.layer);
    }
  }
  stop_counting_batches(*model.root, frozen, store);
  model.assets[asset_name] = nlohmann::json(frozen).dump();
  log::info("frozen: the running statistics of ", counted(std::ssize(frozen), "norm"));
}

}  // namespace trainctl
