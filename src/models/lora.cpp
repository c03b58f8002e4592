#include "models/lora.h"

#include "core/data_info.h"
#include "core/model.h"
#include "nn/exported/exported_network.h"
#include "nn/layers/lora_layer.h"

namespace trainctl {
namespace {

/// The layers that use one weight. An exported model has one in each of its graphs.
struct Site {
  std::string name;
  std::vector<LayerPtr*> layers;
  bool is_tied = false;  ///< Another kind of layer uses the weight too, so a change could not be merged.
};

std::vector<Site> find_sites(Layer& root) {
  std::map<const void*, Site> by_weight;
  for (const Child& child : all_layers(root)) {
    auto* graph = dynamic_cast<Graph*>(child.layer);
    if (graph == nullptr) continue;
    for (Graph::Step& step : graph->steps) {
      for (const OwnTensor& own : step.layer->tensors()) {
        Site& site = by_weight[own.tensor.unsafeGetTensorImpl()];
        if (own.name == "weight" && LoraLayer::can_adapt(*step.layer)) {
          site.layers.push_back(&step.layer);
        } else {
          site.is_tied = true;
        }
      }
    }
  }
  constexpr std::string_view suffix = ".weight";
  std::vector<Site> sites;
  for (const StoreEntry& entry : gather_tensors(root)) {
    Site site = by_weight[entry.tensor.unsafeGetTensorImpl()];
    const std::string& name = entry.aliases.empty() ? entry.name : entry.aliases.back();
    // One that was frozen in Python counts, and a constant does not.
    if (site.layers.empty() || !(entry.is_parameter || (entry.in_state_dict && name.ends_with(suffix)))) continue;
    site.name = name.ends_with(suffix) ? name.substr(0, name.size() - suffix.size()) : name;
    // A tied head is listed under the embedding's name, but it comes last.
    sites.insert(site.is_tied ? sites.begin() : sites.end(), std::move(site));
  }
  return sites;
}

bool is_target(const std::string& pattern, const Site& site) {
  return matches_name(pattern, site.name) || site.name.ends_with('.' + pattern);
}

std::vector<Site> chosen_sites(std::vector<Site> sites, const std::vector<std::string>& patterns) {
  std::vector<std::string> names(sites.size());
  std::ranges::transform(sites, names.begin(), &Site::name);
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(sites, [&](const Site& site) { return is_target(pattern, site); })) {
      throw BadKey("targets", pattern, " matches no linear layer or convolution; they are named like ",
                   few_of(names, 8));
    }
  }
  std::erase_if(sites, [&](const Site& site) {
    return std::ranges::none_of(patterns, [&](const std::string& pattern) { return is_target(pattern, site); });
  });
  const auto tied = std::ranges::find_if(sites, &Site::is_tied);
  if (tied != sites.end()) {
    throw BadKey("targets", tied->name,
                 " shares its weight with another kind of layer; leave it out, or name it in also_train");
  }
  return sites;
}

/// It may be a kind of convolution that cannot be adapted.
std::string last_layer(Layer& root, const Site& last_site) {
  constexpr std::string_view suffix = ".weight";
  std::string last = last_site.name;
  for (const StoreEntry& entry : gather_tensors(root)) {
    if (!entry.name.ends_with(suffix)) continue;
    const std::string layer = entry.name.substr(0, entry.name.size() - suffix.size());
    if (layer == last_site.name || (entry.is_parameter && entry.tensor.dim() > 2)) last = layer;
  }
  return last;
}

/// As a language model does. A tagger has far fewer classes than tokens.
bool predicts_own_tokens(const DataInfo& data) {
  return data.target.has_tokens() ||
         (data.has_integer_input() && !data.target.shape.empty() && data.target.kind == TargetKind::classes &&
          2 * data.target.num_classes > data.inputs[0].vocabulary);
}

}  // namespace

void Lora::adapt(Model& model, const DataInfo& data, RandomKey key) const {
  std::vector<Site> sites = find_sites(*model.root);
  const bool predicts_tokens = predicts_own_tokens(data);
  const bool has_tied_head = predicts_tokens && !sites.empty() && sites.front().is_tied;
  const bool has_no_head = data.text.sentences.has_value();
  const std::string head = sites.empty() || has_tied_head || has_no_head ? "" : last_layer(*model.root, sites.back());
  if (targets.empty()) {
    std::erase_if(sites, [&](const Site& site) {
      return site.is_tied || site.name == head ||
             std::ranges::any_of(model.heads, [&](const std::string& name) { return is_target(name, site); });
    });
  } else {
    sites = chosen_sites(std::move(sites), targets);
  }
  auto* exported = dynamic_cast<ExportedNetwork*>(model.root.get());
  if (sites.empty()) {
    throw BadKey("", "the model has no linear layer or convolution to adapt but its last; remove this key",
                 exported != nullptr ? in_place_advice : "");
  }

  model.trained = also_train.value_or(std::vector<std::string>());
  if (model.heads.empty() && !predicts_tokens && !has_no_head) model.heads = {head};
  for (const std::string& name : model.heads) {
    if (!also_train && std::ranges::none_of(sites, [&](const Site& site) { return matches_name(name, site.name); })) {
      model.trained.push_back(name);
    }
  }
  model.trained.emplace_back("*.lora_[AB].weight");

  for (const Site& site : sites) {
    LoraLayer::Adapter adapter =
        LoraLayer::new_adapter(static_cast<const AffineLayer&>(**site.layers[0]), rank, key.with(site.name));
    adapter.scale = alpha_or_default() / static_cast<double>(rank);
    adapter.dropout = dropout;
    for (LayerPtr* layer : site.layers) *layer = std::make_unique<LoraLayer>(std::move(*layer), adapter);
    if (exported == nullptr) continue;
    exported->adopt({site.name + ".lora_A.weight", adapter.down});
    exported->adopt({site.name + ".lora_B.weight", adapter.up});
  }
}

}  // namespace trainctl
