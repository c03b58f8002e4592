#include "export/export_files.h"

#include <set>

#include "base/json_text.h"
#include "base/log.h"
#include "checkpoint/preprocessing.h"
#include "checkpoint/tensor_state.h"
#include "data/table/table.h"
#include "export/model_script.h"
#include "export/traced_graph.h"
#include "export/weight_rounding.h"
#include "io/files/json_tree.h"
#include "models/hub/head_units.h"
#include "models/hub/hub_config.h"
#include "models/hub/pretrained.h"
#include "models/hub/source_adapter.h"
#include "models/vision/transformers/image_processor.h"
#include "nn/layers/lora_layer.h"
#include "remote/base_weights.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {
namespace {

/// The files that go with the weights in either layout.
Assets companions(const StoredRun& run, const Recipe& recipe, const Model& model) {
  DataInfo data = run.checkpoint.data;
  if (model.transformers) {
    // `transformers` knows nothing of the preprocessing.
    give_head_own_units(model, data.target);
    data.target.mean = 0;
    data.target.stddev = 1;
  }
  Assets texts = data.text.tokenizer ? data.text.tokenizer->files() : Assets();
  texts.erase(Tokenizer::format_1_mark);
  for (const char* name : {generation_config_file, image_processor_file}) {
    if (const auto settings = model.assets.find(name); settings != model.assets.end()) texts.insert(*settings);
  }
  OrderedJson preprocessing = OrderedJson::parse(preprocessing_to_json(data, 2));
  if (const auto* table = dynamic_cast<const TableData*>(&*recipe->train_dataset); data.kind == DataKind::table) {
    preprocessing["missing"] = table != nullptr ? table->missing : TableData::usual_missing();
  }
  texts["preprocessing.json"] = preprocessing.dump(2, ' ', false, OrderedJson::error_handler_t::replace) + '\n';
  if (!run.is_pretrained) texts["recipe.yaml"] = run.checkpoint.recipe;
  if (recipe->precision.gaudi_config) texts[gaudi_config_file] = recipe->precision.gaudi_config->to_json();
  for (const auto& [name, text] : model.objective->export_files()) {
    texts[name] = text;
    if (text.empty()) texts.erase(name);  // It is not to be written.
  }
  return texts;
}

std::string config_with_dtype(const std::string& text, ExportDtype dtype) {
  if (dtype == ExportDtype::fp32) return text;
  Node config = parse_json_object(text, config_file);
  config.set("dtype", Node::string(torch_name(dtype)));
  return to_json(config);
}

/// A decoder's classifier finds the end of each text in a batch by this id.
std::string config_with_padding(const std::string& text, const SpecialTokens& special) {
  Node config = parse_json_object(text, config_file);
  const Node* written = config.find("pad_token_id");
  const std::optional<TokenId> padding = special.padding ? special.padding : special.end;
  if (!padding || (written != nullptr && !written->is_none())) return text;
  config.set("pad_token_id", Node::scalar(cat(*padding)));
  return to_json(config);
}

std::string module_of(const std::string& tensor_name) { return tensor_name.substr(0, tensor_name.rfind('.')); }

std::set<std::string> modules_replaced_by_source(const Model& model) {
  std::set<std::string> modules;
  if (const std::optional<SourceAdapter> source = SourceAdapter::among(model.assets)) {
    for (const std::string& name : source->replaced) modules.insert(module_of(name));
  }
  return modules;
}

/// For a classifier PEFT wraps all of `classifier` by itself, and fails if a layer inside that is listed too.
std::set<std::string> modules_to_save(std::set<std::string> whole, const Model& model) {
  if (!model.transformers || model.transformers->peft_task != "SEQ_CLS") return whole;
  const auto is_inside = [](const std::string& module) { return module.starts_with("classifier."); };
  if (std::erase_if(whole, is_inside) > 0) whole.insert("classifier");
  return whole;
}

Node names_node(const std::set<std::string>& names) {
  return Codec<std::vector<std::string>>::write({names.begin(), names.end()});
}

/// Then the model that the recipe names is not the one that the adapter goes with.
bool started_from_load_path(const StoredRun& run) {
  const Node stored = Recipe::parse_stored(run.checkpoint.recipe, run.name);
  const Node* path = stored.find("load_path");
  return path != nullptr && !path->is_none();
}

/// Whether the checkpoint has found each parameter that the adapter lacks equal to the pretrained model's.
bool keeps_pretrained_weights(const StoredRun& run, const TensorStore& tensors, const std::set<std::string>& whole) {
  const std::optional<BaseWeights> base = BaseWeights::among(run.checkpoint.assets(), run.name);
  return base && std::ranges::all_of(tensors, [&](const StoreEntry& entry) {
           return !entry.is_parameter || is_adapter_weight(entry.name) || whole.contains(module_of(entry.name)) ||
                  base->tensors.contains(entry.name);
         });
}

/// PEFT's layout has no place for changes to the base model's config. Returns whether there are any that matter.
bool add_changed_config(const Model& model, Assets& texts) {
  if (!model.transformers || !model.transformers->has_changed_config) return false;
  texts[config_file] = model.assets.at(config_file);
  log::warning("config_overrides has changed the base model, so the adapter names none; open ",
               model.transformers->source, " with config=AutoConfig.from_pretrained(the adapter's folder)");
  return true;
}

Node adapter_config(const Lora& lora, const Model& model, bool names_base) {
  Node config = Node::of(Node::Kind::mapping);
  config.set("peft_type", Node::string("LORA"));
  config.set("r", Node::scalar(cat(lora.rank)));
  config.set("lora_alpha", Node::scalar(cat(lora.alpha_or_default())));
  config.set("lora_dropout", Codec<double>::write(lora.dropout));
  const auto is_transposed = [](const Child& child) {
    const auto* adapted = dynamic_cast<const LoraLayer*>(child.layer);
    return adapted != nullptr && adapted->base().is_transposed;
  };
  config.set("fan_in_fan_out", Codec<bool>::write(std::ranges::any_of(all_layers(*model.root), is_transposed)));
  if (const std::optional<TransformersClass>& base = model.transformers) {
    if (!base->peft_task.empty()) config.set("task_type", Node::string(base->peft_task));
    const std::string name = names_base && base->is_pretrained ? base->source : "";
    const std::size_t at = path_exists(name) ? std::string::npos : name.find('@');
    if (!name.empty()) config.set("base_model_name_or_path", Node::string(name.substr(0, at)));
    if (at != std::string::npos) config.set("revision", Node::string(name.substr(at + 1)));
  }
  return config;
}

}  // namespace

void write_export(const ExportFiles& files, const fs::path& folder) {
  const bool is_new_folder = !path_exists(folder);
  try {
    AtomicFile file(folder / files.weights_name);
    SafetensorsWriter(files.weights, {{"format", "pt"}}).write(file);
    file.commit();
  } catch (const Error&) {
    std::error_code ignored;
    if (is_new_folder) fs::remove(folder, ignored);
    throw;
  }
  for (const auto& [name, text] : files.texts) write_file(folder / name, text);
}

ExportDtype default_dtype(const StoredRun& run, const Model& model) {
  const ExportDtype dtype = source_dtype(model);
  const TargetInfo& target = run.checkpoint.data.target;
  if (dtype == ExportDtype::fp32 || !model.transformers || (target.mean == 0 && target.stddev == 1)) return dtype;
  // In bf16 the number after 2000 is 2008.
  log::info("the weights stay fp32, since 16 bits are too coarse for predictions in the target's own units");
  return ExportDtype::fp32;
}

ExportFiles whole_model_files(const StoredRun& run, const Recipe& recipe, const Model& model, ExportDtype dtype) {
  const auto rounding = std::make_shared<WeightRounding>(dtype, source_dtype(model));
  for (const Child& child : all_layers(*model.root)) rounding->fold(child);
  ExportFiles files{"model.safetensors", {}, companions(run, recipe, model), rounding, dtype};
  if (model.assets.contains(config_file)) {
    if (model.has_own_architecture) {
      log::warning(
          "algorithms have changed the architecture, so there is no config.json for the model's library to open");
    } else {
      const std::string& config = model.assets.at(config_file);
      files.texts[config_file] = model.transformers ? config_with_dtype(config, dtype) : config;
      if (model.objective->export_files().contains("tokenizer_config.json")) {
        files.texts[config_file] = config_with_padding(files.texts[config_file], run.tokenizer().special());
      }
    }
  }
  if (const ModelScript script = model_script(model, run.checkpoint.data, files.texts); !script.source.empty()) {
    files.texts["model.py"] = script.source;
    files.has_predict = script.has_predict;
  } else {
    files.texts.erase("predict.py");
  }
  for (const StoreEntry& entry : gather_tensors(*model.root)) {
    if (!entry.in_state_dict || is_adapter_weight(entry.name)) continue;
    files.weights[entry.name] = rounding->rounded(entry.name, entry.tensor);
    // `load_state_dict` wants a tied tensor under each of its names, and `from_pretrained` under one.
    if (model.transformers) continue;
    for (const std::string& alias : entry.aliases) files.weights[alias] = files.weights[entry.name];
  }
  if (files.has_predict && has_traced_graph(model)) files.texts.merge(traced_graph_files(model, files.weights));
  return files;
}

void report_frozen_dtype(const StoredRun& run, const std::string& checkpoint) {
  const FrozenDtype dtype = run.recipe->precision.frozen_dtype.value_or(FrozenDtype::fp32);
  const bool was_exact = dtype == FrozenDtype::bf16 && run.checkpoint.assets().contains(source_dtype_asset);
  if (dtype == FrozenDtype::fp32 || was_exact) return;
  std::string scored;
  for (const std::string& key : run.recipe->evaluation_keys()) {
    const Numbers metrics = run.checkpoint.numbers("metrics");
    if (scored.empty() && metrics.contains(key)) {
      scored = cat(", such as ", key, ' ', significant(metrics.at(key), 5), ',');
    }
  }
  log::warning("the export goes with the original frozen weights, but the run's scores", scored, " are those of their ",
               Codec<FrozenDtype>::write(dtype).text, " copies; for the export's score, run trainctl eval ",
               shell_word(checkpoint), " frozen_dtype=fp32");
}

ExportFiles adapter_files(const StoredRun& run, const Recipe& recipe, const Model& model, ExportDtype dtype) {
  const std::optional<Lora> lora = lora_of(recipe->lora, model.assets);
  if (!lora) throw Error(ExitCode::bad_recipe, "--adapter: the run was trained without `lora`; remove it");
  const bool skips_blocks = std::ranges::any_of(
      all_layers(*model.root), [](const Child& child) { return child.layer->kind() == "stochastic_depth"; });
  if (model.has_own_architecture || skips_blocks) {
    throw Error(
        ExitCode::bad_recipe,
        "--adapter: algorithms have changed the model, so the adapter would not fit its base; leave --adapter out");
  }
  ExportFiles files{"adapter_model.safetensors", {}, companions(run, recipe, model), nullptr, dtype};
  files.texts.erase("predict.py");  // It needs the whole model.
  const TensorStore tensors = gather_tensors(*model.root);
  std::set<std::string> adapted;
  std::set<std::string> whole = modules_replaced_by_source(model);
  for (const StoreEntry& entry : tensors) {
    const auto is_trained = [&](const std::string& pattern) { return entry.is_named_by(pattern); };
    if (is_adapter_weight(entry.name)) {
      adapted.insert(module_of(module_of(entry.name)));
    } else if (entry.name.ends_with(".running_mean") || std::ranges::any_of(model.trained, is_trained)) {
      whole.insert(module_of(entry.name));
      for (const std::string& alias : entry.aliases) whole.insert(module_of(alias));
    }
  }
  // They may have started afresh, so the base model does not have them, even if they were not trained.
  for (const StoreEntry& entry : tensors) {
    const bool is_head =
        std::ranges::any_of(model.heads, [&](const std::string& head) { return entry.is_named_by(head); });
    if (is_head && entry.aliases.empty() && !is_adapter_weight(entry.name)) whole.insert(module_of(entry.name));
  }
  for (const std::string& module : whole) {
    if (adapted.contains(module)) {
      throw Error(ExitCode::bad_recipe, "--adapter: ", module,
                  " is adapted, and is a head or is trained too, which PEFT's layout cannot hold; leave --adapter out");
    }
  }
  files.rounding = std::make_shared<WeightRounding>(dtype, ExportDtype::fp32);
  for (StoreEntry entry : tensors) {
    entry.aliases.push_back(entry.name);
    for (const std::string& name : entry.aliases) {
      if (is_adapter_weight(name) || (entry.in_state_dict && whole.contains(module_of(name)))) {
        files.weights["base_model.model." + name] = files.rounding->rounded(name, entry.tensor);
      }
    }
  }
  const bool has_own_base = started_from_load_path(run) && !keeps_pretrained_weights(run, tensors, whole);
  if (has_own_base) {
    log::warning(
        "the adapter goes with the frozen weights that the run's load_path gave, so it names no base model; "
        "it replaces any adapter of that run");
  }
  const bool has_own_config = add_changed_config(model, files.texts);
  Node config = adapter_config(*lora, model, !has_own_base && !has_own_config);
  config.set("target_modules", names_node(adapted));
  config.set("modules_to_save", whole.empty() ? Node() : names_node(modules_to_save(whole, model)));
  files.texts["adapter_config.json"] = to_json(config);
  return files;
}

}  // namespace trainctl
