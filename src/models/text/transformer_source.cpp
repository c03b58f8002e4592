#include "base/log.h"
#include "config/binding.h"
#include "io/files/json_tree.h"
#include "models/hub/hub_config.h"
#include "models/hub/peft_adapter.h"
#include "models/hub/pretrained.h"
#include "models/hub/source_adapter.h"
#include "models/hub/trained_head.h"
#include "models/text/heads.h"
#include "models/text/transformer_model.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {
namespace {

Node without_nulls(Node tree) {
  std::erase_if(tree.children, [](const Node& value) { return value.is(Node::Kind::null); });
  for (Node& value : tree.children) value = without_nulls(std::move(value));
  return tree;
}

Node id_node(std::optional<TokenId> id) { return id ? Node::scalar(cat(*id)) : Node(); }

}  // namespace

void TransformerModel::describe(Fields& f) {
  f("pretrained_model_name", pretrained_model_name, "A folder or a Hub id, whose config.json gives the sizes.");
  f("use_pretrained", use_pretrained, "Start from that model's weights. False takes only its sizes.",
    {.fallback = "true if a model is named"});
  f("revision", revision, "Its branch, tag or commit on the Hub. The same as name@revision.");
  f("config_overrides", config_overrides,
    "Keys of model_config to change in its config.json, such as dropout rates. None removes any key.");
  f("tokenizer_name", tokenizer_name, "The tokenizer for data that names none. Default: pretrained_model_name.");
  f("gradient_checkpointing", gradient_checkpointing,
    "Compute each block again in backward, in place of keeping its activations.");
  f("num_classes", num_classes, "If it is given, it must be the number of tokens or labels.", {.min = 1});
  f("initializers", initializers, "Applied in order, after the model's own initialisation.");
}

void TransformerModel::resolve(Checker& check) {
  if (!check.given("use_pretrained")) use_pretrained = pretrained_model_name.has_value();
  if (!check.is_valid("model_config") || !check.is_valid("pretrained_model_name")) return;
  if (pretrained_model_name && written_config() != nullptr) {
    check.fail("model_config",
               "pretrained_model_name is set too; set one of them to None, and put changes to a pretrained config in "
               "config_overrides");
  } else if (!pretrained_model_name && written_config() == nullptr) {
    check.fail("model_config", "missing; give the sizes here, or name a model in pretrained_model_name");
  }
  for (const auto& [key, is_set] : {std::pair("use_pretrained", use_pretrained),
                                    {"revision", revision.has_value()},
                                    {"config_overrides", !config_overrides.children.empty()}}) {
    if (is_set && !pretrained_model_name) check.fail(key, "needs pretrained_model_name; set that, or remove this key");
  }
  if (use_pretrained && !initializers.empty()) {
    check.fail("initializers", "would replace the pretrained weights; remove them, or set use_pretrained: false");
  }

  const std::unique_ptr<TransformerConfig> config = default_config();
  const Fields fields(*config);
  for (const Node& value : config_overrides.children) {
    if (fields.find(value.key) == nullptr && !value.is_none()) {
      check.fail("config_overrides." + value.key, "unknown key; ", suggestion(value.key, fields.names()));
    }
  }
}

std::string TransformerModel::source_name() const {
  return pretrained_model_name ? cat(*pretrained_model_name, revision ? '@' + *revision : "") : "";
}

Node TransformerModel::config_tree(const Assets* stored) const {
  if (stored != nullptr && stored->contains(config_file)) {
    return parse_json_object(stored->at(config_file), "the checkpoint's config");
  }
  if (!pretrained_model_name) return without_nulls(dump_hparams(*written_config()));
  if (stored != nullptr) throw Error(ExitCode::bad_data, "the checkpoint's config: is missing; use another checkpoint");
  if (revision && path_exists(*pretrained_model_name)) {
    throw BadKey("revision", *pretrained_model_name, " is a folder, which has no revisions; remove this key");
  }
  const std::string source = adapter() != nullptr ? adapter()->config_source() : source_name();
  const std::string place = cat(source, '/', config_file);
  Node tree = read_json_object(Repository::open(source).get(config_file), place);
  const std::unique_ptr<TransformerConfig> defaults = default_config();
  const Fields fields(*defaults);
  apply_config_overrides(tree, config_overrides, fields);
  // Another architecture is told by its type, before its keys are.
  const Architecture architecture = read_config(tree)->architecture();
  refuse_unknown_keys(tree, fields, architecture.is_causal(), place);
  if (adapter() == nullptr) return tree;
  const HeadKind head = adapter()->tags_tokens() ? HeadKind::token_classifier : HeadKind::classifier;
  adapter()->amend_config(tree, architecture.embedding, label_layer(architecture, head),
                          python_class_of(architecture, head));
  if (const Node* labels = config_overrides.find("id2label")) tree.set("id2label", *labels);
  return tree;
}

Weights TransformerModel::weights_of_adapter(const Architecture& architecture) const {
  if (adapter() == nullptr) return {};
  Weights weights = adapter()->replacements();
  const TiedNames tied{architecture.embedding + ".weight", architecture.language_head.output + ".weight"};
  keep_tied_copy(Repository::open(source_name()), tied, architecture.base_prefix, weights);
  return weights;
}

void TransformerModel::note_adapter(Model& model, const Architecture& architecture,
                                    const std::vector<std::string>& fresh) const {
  if (adapter() == nullptr) return;
  SourceAdapter note{.name = adapter()->name(), .base = adapter()->base(), .lora = adapter()->lora()};
  const std::string& head =
      adapter()->tags_tokens() ? architecture.token_classifier.output : architecture.classifier.output;
  note.has_own_config = adapter()->config_source() != note.base;
  if (std::ranges::count(note.lora.targets, head) > 0) {
    throw Error(ExitCode::bad_data, note.name, ": adapts the head, ", head,
                ", which is not implemented; merge it with PEFT's merge_and_unload, and name that model");
  }
  // The adapter's head may be for another objective. A new one is trained.
  const std::vector<std::string> saved = note.lora.also_train.value_or(std::vector<std::string>());
  std::vector<std::string>& trained = note.lora.also_train.emplace(fresh);
  for (const StoreEntry& entry : gather_tensors(*model.root)) {
    if (std::ranges::count(saved, entry.name) > 0) trained.push_back(entry.name);
    if (adapter()->replacements().contains(entry.name)) note.replaced.push_back(entry.name);
  }
  model.assets[SourceAdapter::asset] = note.to_json();
}

std::unique_ptr<TransformerConfig> TransformerModel::read_config(const Node& tree) const {
  std::unique_ptr<TransformerConfig> config = default_config();
  const Fields fields(*config);
  // A config of another architecture would give a list of errors, where its type says it all.
  const Node* type = tree.find("model_type");
  const bool is_foreign = type != nullptr && type->text != config->own_type();
  Node known = without_nulls(tree);
  std::erase_if(known.children, [&](const Node& value) {
    return is_foreign ? value.key != "model_type" : fields.find(value.key) == nullptr;
  });
  if (!is_foreign) keep_meant_nulls(known, tree, fields);
  Problems problems;
  read_hparams(*config, known, problems);
  try {
    problems.throw_if_any();
  } catch (const Error& error) {
    const bool is_overridden =
        std::ranges::any_of(config_overrides.children, [&](const Node& value) { return problems.concern(value.key); });
    if (is_overridden) throw BadKey("config_overrides", error.what());
    throw Error(ExitCode::bad_data, pretrained_model_name ? source_name() + '/' : "", config_file, ": ", error.what());
  }
  return config;
}

/// As in `transformers`, weights that differ count for more than the config that ties them.
void TransformerModel::untie_if_stored_apart(Node& tree) const {
  if (is_overridden("tie_word_embeddings")) return;
  const Architecture architecture = read_config(tree)->architecture();
  const LanguageHeadSpec& head = architecture.language_head;
  std::vector<TiedNames> pairs = {{architecture.embedding + ".weight", head.output + ".weight"}};
  if (!head.bias.empty()) pairs.push_back({head.bias, head.output + ".bias"});
  const auto untied =
      find_untied(Repository::open(source_name()), pairs, architecture.base_prefix, weights_of_adapter(architecture));
  const Node* written = tree.find("tie_word_embeddings");
  if (!untied || (written != nullptr && written->text == "false")) return;
  const std::string cause = cat(adapter() != nullptr ? adapter()->name() : source_name(), ": its ", untied->copy,
                                " differs from its ", untied->source);
  if (!architecture.is_causal()) {
    throw Error(ExitCode::bad_data, cause,
                ", and an untied head is not built; to drop it, add 'config_overrides={tie_word_embeddings: true}'");
  }
  log::info(cause, ", so the two are not tied");
  tree.set("tie_word_embeddings", Codec<bool>::write(false));
}

std::vector<std::string> TransformerModel::trained_labels(const Node& tree, const Architecture& architecture,
                                                          HeadKind head, const Assets* stored) const {
  const std::string python_class = python_class_of(architecture, head);
  if (stored == nullptr &&
      (!use_pretrained || classifier_keys().new_head ||
       !has_trained_head(Repository::open(source_name()), tree, python_class, label_layer(architecture, head)))) {
    return {};
  }
  try {
    return head_labels(tree);
  } catch (const BadValue& error) {
    if (is_overridden("id2label")) throw BadKey("config_overrides.id2label", error.what());
    throw Error(ExitCode::bad_data, source_name(), '/', config_file, ": id2label: ", error.what());
  }
}

Node TransformerModel::exported_config(Node tree, const std::string& python_class, const DataInfo& data) const {
  for (const char* stale : {"id2label", "label2id", "num_labels", "torch_dtype"}) tree.erase(stale);
  // By these, `transformers` would load code from elsewhere. Names with an underscore are its private ones.
  std::erase_if(tree.children, [](const Node& value) {
    return value.key == "auto_map" || value.key == "custom_pipelines" || value.key.ends_with("_implementation") ||
           value.key.starts_with('_');
  });
  tree.set("architectures", Node::of(Node::Kind::list)).children = {Node::string(python_class)};
  tree.set("dtype", Node::string("float32"));
  if (!use_pretrained) {
    const SpecialTokens special = data.text.tokenizer ? data.text.tokenizer->special() : SpecialTokens();
    tree.set("bos_token_id", id_node(special.start));
    tree.set("eos_token_id", id_node(special.end));
  }
  return tree;
}

std::optional<std::string> TransformerModel::generation_config(const Assets* stored) const {
  if (stored != nullptr) {
    const auto found = stored->find(generation_config_file);
    return found != stored->end() ? std::optional(found->second) : std::nullopt;
  }
  if (!use_pretrained) return std::nullopt;
  const std::optional<fs::path> file = Repository::open(source_name()).find(generation_config_file);
  if (!file) return std::nullopt;
  Node settings = read_json_object(*file, cat(source_name(), '/', generation_config_file));
  for (const Node& value : config_overrides.children) {
    if (value.key.ends_with("_token_id")) settings.set(value.key, value.is_none() ? Node() : value);
  }
  return to_json(settings);
}

}  // namespace trainctl
