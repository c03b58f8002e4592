#include "models/hub/peft_adapter.h"

#include <algorithm>
#include <cmath>

#include "base/assets.h"
#include "config/yaml_writer.h"
#include "io/files/json_tree.h"
#include "io/files/size_limit.h"
#include "models/hub/trained_head.h"

namespace trainctl {
namespace {

constexpr std::string_view factor_ending = ".lora_A.weight";

bool is_switched_off(const Node& value) {
  return value.is(Node::Kind::scalar) ? value.text == "false" : value.children.empty();
}

bool is_known_peft_key(std::string_view key) {
  const bool is_obeyed =
      is_among(key, {"base_model_name_or_path", "bias", "init_lora_weights", "lora_alpha", "lora_dropout",
                     "modules_to_save", "peft_type", "r", "revision", "target_modules", "task_type", "use_rslora"});
  // The file's tensors show the outcome of these. PEFT itself sets fan_in_fan_out by the kind of each layer.
  const bool is_in_tensors = is_among(
      key, {"ensure_weight_tying", "exclude_modules", "fan_in_fan_out", "layers_pattern", "layers_to_transform"});
  // Notes, and the details of methods that another key switches on.
  const bool is_inert = is_among(key, {"auto_mapping", "corda_config", "eva_config", "inference_mode", "loftq_config",
                                       "megatron_core", "peft_version", "qalora_group_size", "runtime_config"});
  return is_obeyed || is_in_tensors || is_inert;
}

std::string setting_of(const Node& config, std::string_view key, const char* otherwise = "") {
  const Node* value = config.find(key);
  return value == nullptr || value->is_none() ? otherwise : value->text;
}

std::vector<std::string> listed_in(const Node& config, std::string_view key) {
  std::vector<std::string> names;
  if (const Node* list = config.find(key)) {
    for (const Node& name : list->children) names.push_back(name.text);
  }
  return names;
}

/// Whether PEFT trains this tensor in full. It also saves embeddings that were only resized.
bool is_trained_by_peft(const Node& config, const std::string& name) {
  std::vector<std::string> modules = listed_in(config, "modules_to_save");
  if (setting_of(config, "task_type").ends_with("_CLS")) modules.insert(modules.end(), {"classifier", "score"});
  const auto holds_it = [&](const std::string& module) { return name.find(module + '.') != std::string::npos; };
  return std::ranges::any_of(modules, holds_it) ||
         (name.ends_with("bias") && setting_of(config, "bias", "none") != "none");
}

std::optional<std::int64_t> rows_of(const Weights& weights, const std::string& layer) {
  const auto found = weights.find(layer + ".weight");
  if (found == weights.end() || found->second.shape.empty()) return std::nullopt;
  return found->second.shape[0];
}

}  // namespace

bool PeftAdapter::is_in(Repository& repository) {
  // If the Hub is out of reach, it is this file that lets the cache stand in.
  repository.find(config_file);
  return repository.find(adapter_config_file).has_value();
}

PeftAdapter::PeftAdapter(Repository& repository) : repository_(repository) {
  const Node config = read_json_object(repository.get(adapter_config_file), cat(name(), '/', adapter_config_file));
  check_settings(config);
  tags_tokens_ = setting_of(config, "task_type") == "TOKEN_CLS";
  find_base(config);
  read_tensors();
  read_lora(config);
}

void PeftAdapter::refuse(const std::string& key, const std::string& cause) const {
  throw Error(ExitCode::bad_data, name(), '/', adapter_config_file, ": ", key, ": ", cause);
}

void PeftAdapter::check_settings(const Node& config) const {
  const auto unsupported = [&](const Node& value) {
    refuse(value.key, cat("is ", to_flow_yaml(value),
                          ", which trainctl does not implement; merge the adapter with PEFT's merge_and_unload, and "
                          "name that model"));
  };
  if (setting_of(config, "peft_type").empty()) refuse("peft_type", "missing; save the adapter again");
  if (setting_of(config, "peft_type") != "LORA") unsupported(*config.find("peft_type"));
  if (!is_among(setting_of(config, "task_type"), {"", "CAUSAL_LM", "SEQ_CLS", "TOKEN_CLS", "FEATURE_EXTRACTION"})) {
    unsupported(*config.find("task_type"));
  }
  // The others, such as PiSSA, also change the base's weights.
  if (!is_among(setting_of(config, "init_lora_weights"), {"", "true", "false", "gaussian", "eva", "orthogonal"})) {
    unsupported(*config.find("init_lora_weights"));
  }
  for (const Node& value : config.children) {
    if (!is_known_peft_key(value.key) && !is_switched_off(value)) unsupported(value);
  }
}

void PeftAdapter::find_base(const Node& config) {
  const std::string key = "base_model_name_or_path";
  base_ = setting_of(config, key);
  if (base_.empty()) refuse(key, "missing; write the folder or Hub id of the weights that the adapter was trained on");
  const std::string revision = setting_of(config, "revision");
  if (!revision.empty() && !path_exists(base_)) base_ += '@' + revision;
  try {
    Repository::open(base_).get(config_file);
  } catch (const Error& error) {
    throw Error(error.code(), name(), '/', adapter_config_file, ": ", key, ": ", error.what());
  }
}

void PeftAdapter::read_tensors() {
  constexpr std::string_view prefix = "base_model.model.";
  for (const auto& [stored, view] : read_adapter_weights(repository_)) {
    const std::string own =
        replace_all(stored.substr(stored.starts_with(prefix) ? prefix.size() : 0), ".base_layer.", ".");
    const bool is_factor = own.ends_with(factor_ending) || own.ends_with(".lora_B.weight");
    if (!is_factor && own.find(".lora_") != std::string::npos) {
      throw Error(ExitCode::bad_data, name(), ": has ", own,
                  ", and only plain adapters of linear layers are implemented; merge it with PEFT's merge_and_unload, "
                  "and name that model");
    }
    (is_factor ? factors_ : replacements_)[own] = view;
  }
}

void PeftAdapter::read_lora(const Node& config) {
  // PEFT saves the layers that its target_modules chose, whether that is a list or a regular expression.
  const std::vector<std::string> listed = listed_in(config, "target_modules");
  for (const auto& [own, view] : factors_) {
    if (!own.ends_with(factor_ending)) continue;
    const std::string layer = own.substr(0, own.size() - factor_ending.size());
    const auto names_it = [&](const std::string& target) { return layer == target || layer.ends_with('.' + target); };
    if (!listed.empty() && std::ranges::none_of(listed, names_it)) {
      refuse("target_modules", cat("does not name ", layer, ", which the weights adapt; save the adapter again"));
    }
    lora_.targets.push_back(layer);
  }
  if (lora_.targets.empty()) throw Error(ExitCode::bad_data, name(), ": its weights have no lora_A; save it again");
  std::vector<std::string>& trained = lora_.also_train.emplace();
  for (const auto& [own, view] : replacements_) {
    if (is_trained_by_peft(config, own)) trained.push_back(own);
  }

  const auto read = [&]<class T>(const char* key, T otherwise, bool (*is_valid)(T)) {
    try {
      const T value = setting_of(config, key).empty() ? otherwise : Codec<T>::read(*config.find(key));
      if (!is_valid(value)) throw BadValue("is out of range; correct it");
      return value;
    } catch (const BadValue& error) {
      refuse(key, error.what());
    }
  };
  lora_.rank = read("r", std::int64_t{8}, +[](std::int64_t rank) { return rank >= 1 && rank <= 100'000; });
  lora_.dropout = read("lora_dropout", 0.0, +[](double rate) { return rate >= 0 && rate < 1; });
  lora_.alpha = read("lora_alpha", 8.0, +[](double alpha) { return alpha > 0; });
  // Rank-stabilised LoRA scales by alpha / sqrt(rank).
  if (setting_of(config, "use_rslora") == "true") *lora_.alpha *= std::sqrt(static_cast<double>(lora_.rank));
}

std::string PeftAdapter::tokenizer_source() const {
  const bool has_own = std::ranges::any_of(std::array{"tokenizer.json", "vocab.json", "vocab.txt"},
                                           [&](const char* file) { return repository_.find(file).has_value(); });
  return has_own ? name() : base_;
}

std::string PeftAdapter::config_source() const {
  // `export --adapter` adds a config only if the run changed its base's. PEFT pays no heed to one.
  return repository_.find(config_file) && repository_.find("preprocessing.json") ? name() : base_;
}

/// Those that `export` wrote; empty if there are none.
std::vector<std::string> PeftAdapter::labels(std::int64_t count) const {
  const std::optional<fs::path> file = repository_.find("labels.json");
  if (!file) return {};
  const std::string list = SizeLimit{"a list of labels", 32}.read(*file);
  const std::vector<std::string> names = listed_in(parse_json_object(cat("{\"labels\": ", list, '}'), *file), "labels");
  return std::ssize(names) == count ? names : std::vector<std::string>();
}

void PeftAdapter::amend_config(Node& config, const std::string& embedding, const std::string& classifier_output,
                               const std::string& classifier_class) const {
  if (const auto tokens = rows_of(replacements_, embedding)) config.set("vocab_size", Node::scalar(cat(*tokens)));
  const std::optional<std::int64_t> outputs = rows_of(replacements_, classifier_output);
  if (!outputs) return;

  const std::vector<std::string> names = labels(*outputs);
  const bool is_bases_head = std::ranges::count(listed_in(config, "architectures"), classifier_class) > 0;
  config.set("architectures", Codec<std::vector<std::string>>::write({classifier_class}));
  if (names.empty() && is_bases_head && std::ssize(head_labels(config)) == *outputs) return;
  for (const char* stale : {"id2label", "label2id", "problem_type"}) config.erase(stale);
  config.set("num_labels", Node::scalar(cat(*outputs)));
  if (names.empty()) return;
  Node& by_id = config.set("id2label", Node::of(Node::Kind::mapping));
  for (std::size_t id = 0; id < names.size(); ++id) by_id.children.emplace_back(Node::string(names[id])).key = cat(id);
}

}  // namespace trainctl
