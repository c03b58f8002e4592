#include "train/run/pretrained_run.h"

#include <nlohmann/json.hpp>
#include <regex>

#include "checkpoint/preprocessing.h"
#include "config/yaml_writer.h"
#include "core/objective.h"
#include "core/table_info.h"
#include "data/embedding/text_batches.h"
#include "data/tagged/tagged_windows.h"
#include "data/text/text_info.h"
#include "io/files/json_tree.h"
#include "io/files/size_limit.h"
#include "models/hub/from_pretrained.h"
#include "models/hub/peft_adapter.h"
#include "models/hub/sentence_files.h"
#include "models/hub/trained_head.h"
#include "recipe/recipe.h"
#include "text/chat/chat_template.h"
#include "train/run/run_checkpoint.h"

namespace trainctl {
namespace {

bool may_be_hub_id(const std::string& source) {
  static const std::regex like_checkpoint(R"(-rank\d+$|\.(safetensors|pt|pth|bin|ckpt|tar|tgz|gz|bz2|lzma|xz|yaml)$)");
  constexpr std::size_t longest_id = 200;
  const std::string id = source.substr(0, source.find('@'));
  if (id.size() > longest_id || !is_hub_id(id) || std::regex_search(id, like_checkpoint)) return false;
  std::error_code absent;
  return !fs::exists(fs::symlink_status(split(id, "/")[0], absent));
}

/// What `export` wrote of the training data; nothing for a model from elsewhere.
std::optional<DataInfo> exported_data(Repository& repository) {
  const std::optional<fs::path> file = repository.find("preprocessing.json");
  if (!file) return std::nullopt;
  const auto damaged = [&] { return Error(ExitCode::bad_data, *file, ": is damaged; export the run again"); };
  try {
    DataInfo data = preprocessing_from_json(SizeLimit{"a description of data", 32}.read(*file));
    return data.kind == DataKind::text ? std::optional(std::move(data)) : std::nullopt;
  } catch (const nlohmann::json::exception&) {
    throw damaged();
  } catch (const std::out_of_range&) {
    throw damaged();
  }
}

/// By the class that the weights were saved from.
TargetKind targets_of(const PretrainedText& model, const std::string& source) {
  const Node* classes = model.config.find("architectures");
  const std::string python_class =
      classes == nullptr || classes->children.empty() ? "Model" : classes->children[0].text;
  if (python_class.ends_with("ForSequenceClassification")) return TargetKind::classes;
  if (python_class.ends_with("ForTokenClassification")) return TargetKind::tags;
  if (is_sentence_model(Repository::open(source))) return TargetKind::matches;
  for (const char* ending : {"ForCausalLM", "ForMaskedLM", "ForPreTraining", "Model"}) {
    if (python_class.ends_with(ending)) return model.needs.token_targets;
  }
  throw Error(ExitCode::bad_data, source, ": is a ", python_class,
              ", whose head is not built in; train a new head on it with from_pretrained");
}

TargetInfo classifier_targets(const Node& config) {
  const Node* type = config.find("problem_type");
  const std::string problem = type != nullptr ? type->text : "";
  TargetInfo target{.names = head_labels(config), .columns = {"label"}};
  const auto outputs = std::ssize(target.names);
  if (outputs > 1 && problem != "regression" && problem != "multi_label_classification") {
    target.num_classes = outputs;
    return target;
  }
  target.kind = TargetKind::values;
  target.shape = {outputs};
  if (problem == "multi_label_classification") {
    target.objective = "multi_label";
  } else {
    target.names.clear();
  }
  return target;
}

DataInfo data_of(const PretrainedText& model, const std::string& source) {
  const std::optional<DataInfo> exported = exported_data(Repository::open(source));
  const TargetKind targets = exported ? exported->target.kind : targets_of(model, source);
  const bool has_tokens = TargetInfo{.kind = targets}.has_tokens();
  DataInfo data = text_info({.targets = has_tokens ? targets : TargetKind::classes}, {.needs = model.needs});
  if (exported) {
    const TokenizerPtr tokenizer = data.text.tokenizer;
    data = *exported;
    data.text.tokenizer = tokenizer;
    if (has_tokens) data.target.objective.clear();  // An export has no reference model.
    return data;
  }
  data.table = std::make_shared<TableInfo>();
  if (targets == TargetKind::next_tokens) data.text.is_chat = ChatTemplate::exists_in(*data.text.tokenizer);
  if (has_tokens) return data;
  data.text.columns = {"text"};
  if (targets == TargetKind::matches) {
    const SentenceModel sentences = model.needs.sentence_model({});
    data.text.sentences = sentences.encoding;
    data.input_shape[0] = std::min(sentences.max_length.value_or(data.input_shape[0]), model.needs.positions);
    data.target = {.kind = targets, .objective = std::string(embedding_objective)};
  } else {
    data.target =
        targets == TargetKind::tags ? tag_targets(head_labels(model.config), data) : classifier_targets(model.config);
  }
  return data;
}

/// Its `train_dataset` is never opened. It says how `eval` and `predict` read a file.
Node recipe_for(const std::string& source, const DataInfo& data) {
  const bool has_tokens = data.target.has_tokens();
  std::string kind = has_tokens ? "text" : "table";
  if (data.target.kind == TargetKind::tags) kind = "tagged_text";
  Node recipe = Recipe::parse_stored(
      cat("{model: {from_pretrained: {name: ", in_quotes(source), "}}, train_dataset: {", kind,
          ": {path: none}}, train_batch_size: ", has_tokens ? 4 : 32, ", max_duration: 1ep, seed: 0}"),
      source);
  Node& settings = recipe.find("train_dataset")->children[0];
  if (kind == "table" && !data.text.sentences) {
    settings.set("target", Codec<std::vector<std::string>>::write(data.target.columns));
  }
  if (data.text.sentences) recipe.set("objective", Node::string(data.target.objective));

  const std::optional<fs::path> file = data.samples > 0 ? Repository::open(source).find("recipe.yaml") : std::nullopt;
  if (!file) return recipe;
  const Node exported = Recipe::parse_stored(SizeLimit{"a recipe", 32}.read(*file), *file);
  const auto [own_settings, is_same_kind] = exported.nearest("train_dataset." + kind);
  if (is_same_kind) settings = *own_settings;
  // The seed decides which tokens are masked, and these objectives' keys how a sample is read and scored.
  if (const Node* seed = exported.find("seed")) recipe.set("seed", *seed);
  if (const Node* objective = exported.find("objective"); objective != nullptr && !has_tokens) {
    recipe.set("objective", *objective);
  }
  return recipe;
}

/// Puts the thresholds of an export where a run's checkpoint has them.
void add_thresholds(const std::string& source, Checkpoint& checkpoint, Node& recipe) {
  const auto note = [&](const std::string& prefix, const nlohmann::json& entry) {
    checkpoint.state["metrics"][metric_key("eval", cat(prefix, threshold_metric))] = entry.at("threshold");
  };
  for (const std::string name : {"threshold.json", "heads.json"}) {
    const std::optional<fs::path> file =
        checkpoint.data.samples > 0 ? Repository::open(source).find(name) : std::nullopt;
    if (!file) continue;
    try {
      const nlohmann::json all = nlohmann::json::parse(SizeLimit{"a description of outputs", 32}.read(*file));
      if (!all.is_array()) {
        note("", all);
        recipe.set("positive_class", Node::string(all.at("positive_class")));
        continue;
      }
      for (const nlohmann::json& head : all) {
        if (head.contains("threshold")) note(head.at("name").get<std::string>() + '_', head.at("threshold"));
      }
    } catch (const nlohmann::json::exception&) {
      throw Error(ExitCode::bad_data, *file, ": is damaged; export the run again");
    }
  }
}

}  // namespace

bool names_pretrained_model(const std::string& source) {
  if (std::error_code absent; fs::is_directory(source, absent)) {
    const bool has_config =
        path_exists(fs::path(source) / config_file) || path_exists(fs::path(source) / adapter_config_file);
    return has_config && checkpoint_named(source).shown_path() == source;
  }
  if (path_exists(source) || !may_be_hub_id(source)) return false;
  try {
    Repository& repository = Repository::open(source);
    if (!PeftAdapter::is_in(repository)) repository.get(config_file);
    return true;
  } catch (const Error& error) {
    if (error.code() == ExitCode::interrupted) throw;
    throw Error(ExitCode::bad_data, source, ": cannot read: no such file or folder, and as a Hub id, ", error.what());
  }
}

Checkpoint checkpoint_for_pretrained(const std::string& source) {
  try {
    const PretrainedText model = describe_pretrained_text(source);
    Checkpoint checkpoint{.format_version = 0, .weights_only = true, .data = data_of(model, source)};
    Node recipe = recipe_for(source, checkpoint.data);
    add_thresholds(source, checkpoint, recipe);
    checkpoint.recipe = to_yaml(recipe);
    checkpoint.add(checkpoint.data.text.tokenizer->files());
    checkpoint.add({{config_file, to_json(model.config)}});
    return checkpoint;
  } catch (const BadKey& error) {
    throw Error(ExitCode::bad_data, source, ": ", error.cause());
  } catch (const BadValue& error) {
    throw Error(ExitCode::bad_data, source, ": ", error.what());
  }
}

}  // namespace trainctl
