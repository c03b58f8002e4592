#include "models/hub/source_adapter.h"

#include "base/log.h"
#include "config/binding.h"
#include "io/files/json_tree.h"
#include "models/hub/peft_adapter.h"
#include "models/hub/pretrained.h"
#include "nn/layers/lora_layer.h"

namespace trainctl {
namespace {

void load_factors(const PeftAdapter& adapter, const Model& model) {
  Weights left = adapter.factors();
  for (const StoreEntry& entry : gather_tensors(*model.root)) {
    if (!is_adapter_weight(entry.name)) continue;
    const auto found = left.extract(entry.name);
    if (found.empty()) {
      throw Error(ExitCode::bad_data, adapter.name(), ": its weights lack ", entry.name, "; save it again");
    }
    const ArrayView& view = found.mapped();
    if (view.shape != entry.tensor.sizes().vec()) {
      throw Error(ExitCode::bad_data, adapter.name(), ": ", entry.name, " has shape ", shape_text(view.shape), ", but ",
                  adapter.base(), " needs ", shape_text(entry.tensor.sizes()),
                  " at this rank; check r and base_model_name_or_path in ", adapter_config_file);
    }
    assign(entry.tensor, source_for(entry, view, adapter.name()));
  }
  if (left.empty()) return;
  throw Error(ExitCode::bad_data, adapter.name(), ": the model has no place for its ", left.begin()->first,
              "; check base_model_name_or_path in ", adapter_config_file);
}

}  // namespace

std::optional<SourceAdapter> SourceAdapter::among(const Assets& assets) {
  const auto text = assets.find(asset);
  if (text == assets.end()) return std::nullopt;
  const std::string place = cat("the checkpoint's ", asset);
  const Node record = parse_json_object(text->second, place);
  const auto field = [&](std::string_view key) -> const Node& {
    if (const Node* value = record.find(key)) return *value;
    throw BadValue("has no ", key);
  };
  try {
    SourceAdapter adapter{.name = field("name").text,
                          .base = field("base").text,
                          .replaced = Codec<std::vector<std::string>>::read(field("replaced")),
                          .has_own_config = Codec<bool>::read(field("has_own_config"))};
    Problems problems;
    read_hparams(adapter.lora, field("lora"), problems);
    problems.throw_if_any();
    return adapter;
  } catch (const Error&) {
    throw Error(ExitCode::bad_data, place, ": is damaged; use another checkpoint");
  }
}

std::string SourceAdapter::to_json() {
  Node record = Node::of(Node::Kind::mapping);
  record.set("name", Node::string(name));
  record.set("base", Node::string(base));
  record.set("lora", dump_hparams(lora));
  record.set("replaced", Codec<std::vector<std::string>>::write(replaced));
  record.set("has_own_config", Codec<bool>::write(has_own_config));
  return trainctl::to_json(record);
}

void SourceAdapter::attach(Model& model, const DataInfo& data, bool is_new) const {
  try {
    lora.adapt(model, data, {});
  } catch (const BadKey& error) {
    const std::string_view cause = error.cause();
    throw Error(ExitCode::bad_data, name, ": ", cause.substr(0, cause.find(';')),
                "; check its base_model_name_or_path, or merge it with PEFT's merge_and_unload and name that model");
  }
  if (has_own_config && model.transformers) model.transformers->has_changed_config = true;
  if (!is_new) return;
  load_factors(PeftAdapter(Repository::open(name)), model);
  log::info("loaded the adapter ", name, ": rank ", lora.rank, ", on ", counted(std::ssize(lora.targets), "layer"));
}

std::optional<Lora> lora_of(const Section<Lora>& of_recipe, const Assets& of_model) {
  if (of_recipe) return *of_recipe;
  const std::optional<SourceAdapter> adapter = SourceAdapter::among(of_model);
  return adapter ? std::optional(adapter->lora) : std::nullopt;
}

}  // namespace trainctl
