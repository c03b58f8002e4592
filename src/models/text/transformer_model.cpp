#include "models/text/transformer_model.h"

#include "base/log.h"
#include "config/binding.h"
#include "io/files/json_tree.h"
#include "kernels/random_fill.h"
#include "models/hub/hub_config.h"
#include "models/hub/pretrained.h"
#include "models/hub/trained_head.h"
#include "models/model_size.h"
#include "nn/graph.h"
#include "nn/token_prediction.h"
#include "text/tokenizer.h"

namespace trainctl {
namespace {

Node without_nulls(Node tree) {
  std::erase_if(tree.children, [](const Node& value) { return value.is(Node::Kind::null); });
  for (Node& value : tree.children) value = without_nulls(std::move(value));
  return tree;
}

Node id_node(std::optional<TokenId> id) { return id ? Node::scalar(cat(*id)) : Node(); }

std::string_view task_text(TextTask task) {
  constexpr std::array<std::string_view, 3> texts = {"the next token", "masked tokens", "a label for each text"};
  return texts.at(static_cast<std::size_t>(task));
}

/// A config that is read again from a checkpoint is then written to the same bytes.
Node with_sorted_keys(Node tree) {
  if (tree.is(Node::Kind::mapping)) std::ranges::stable_sort(tree.children, {}, &Node::key);
  for (Node& child : tree.children) child = with_sorted_keys(std::move(child));
  return tree;
}

void rescale_head(const TensorStore& tensors, double factor, double offset) {
  for (const StoreEntry& entry : tensors) {
    const bool is_bias = entry.name == "classifier.bias";
    if (is_bias || entry.name == "classifier.weight" || entry.name == "classifier.lora_B.weight") {
      entry.tensor.tensor_data().mul_(factor).add_(is_bias ? offset : 0);
    }
  }
}

}  // namespace

void give_head_own_units(const TensorStore& tensors, const DataInfo& data) {
  if (!data.has_classes()) rescale_head(tensors, data.target_stddev, data.target_mean);
}

void standardise_head(const TensorStore& tensors, const DataInfo& data) {
  if (!data.has_classes()) rescale_head(tensors, 1 / data.target_stddev, -data.target_mean / data.target_stddev);
}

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
  const std::string place = cat(source_name(), '/', config_file);
  Node tree = read_json_object(Repository::open(source_name()).get(config_file), place);
  const std::unique_ptr<TransformerConfig> defaults = default_config();
  const Fields fields(*defaults);
  apply_config_overrides(tree, config_overrides, fields);
  read_config(tree);  // Another architecture is told by its type, before its keys are.
  refuse_unknown_keys(tree, fields, traits().task == TextTask::next_token, place);
  if (is_overridden("classifier_dropout") && traits().task != TextTask::label) {
    throw BadKey("config_overrides.classifier_dropout", "has no effect on a model without a classifier; remove it");
  }
  return tree;
}

/// As in `transformers`, weights that differ count for more than the config that ties them.
void TransformerModel::untie_if_stored_apart(Node& tree) const {
  if (traits().tied.empty() || is_overridden("tie_word_embeddings")) return;
  std::vector<TiedNames> pairs;
  for (const auto& [source, copy] : traits().tied) pairs.push_back({source, copy});
  const auto untied = find_untied(Repository::open(source_name()), pairs, traits().base_prefix);
  const Node* written = tree.find("tie_word_embeddings");
  if (!untied || (written != nullptr && written->text == "false")) return;
  const std::string cause = cat(source_name(), ": its ", untied->copy, " differs from its ", untied->source);
  if (traits().task == TextTask::masked_token) {
    throw Error(ExitCode::bad_data, cause,
                ", and an untied head is not built; to drop it, add 'config_overrides={tie_word_embeddings: true}'");
  }
  log::info(cause, ", so the two are not tied");
  tree.set("tie_word_embeddings", Codec<bool>::write(false));
}

std::vector<std::string> TransformerModel::trained_labels(const Node& tree, const Assets* stored) const {
  if (traits().task != TextTask::label) return {};
  if (stored == nullptr && (!use_pretrained || wants_new_head() ||
                            !has_trained_head(Repository::open(source_name()), tree, traits().python_class))) {
    return {};
  }
  try {
    return head_labels(tree);
  } catch (const BadValue& error) {
    if (is_overridden("id2label")) throw BadKey("config_overrides.id2label", error.what());
    throw Error(ExitCode::bad_data, source_name(), '/', config_file, ": id2label: ", error.what());
  }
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

ModelNeeds TransformerModel::needs(const Assets* stored) const {
  const Node tree = config_tree(stored);
  const std::unique_ptr<TransformerConfig> config = read_config(tree);
  return {.text_task = traits().task,
          .positions = config->positions(),
          .vocabulary = config->vocab_size.value_or(0),
          .tokenizer = tokenizer_name ? tokenizer_name->native() : source_name(),
          .takes_all_positions = use_pretrained,
          // A checkpoint has the classes in their order already.
          .head_classes = stored == nullptr ? trained_labels(tree, stored) : std::vector<std::string>()};
}

void TransformerModel::require_fitting_data(const DataInfo& data, const TransformerConfig& config) const {
  const TextTask task = traits().task;
  if (data.kind == DataKind::text && data.text.task != task) {
    throw BadKey("", "predicts ", task_text(task), ", but the data is set up for ", task_text(data.text.task),
                 "; change the model, or the data and its masking");
  }
  const bool has_fitting_targets =
      task == TextTask::label || (data.has_classes() && data.target_shape == data.input_shape);
  if (data.inputs.size() != 1 || !data.has_integer_input() || data.input_shape.size() != 1 || !has_fitting_targets) {
    throw BadKey("", "takes tokens, but the data has none to predict ", task_text(task), " from; use ",
                 task == TextTask::label ? "glue, or a table with a column of text" : "text, lm or c4");
  }
  if (data.input_shape[0] > config.positions()) {
    throw BadKey("", "takes ", config.positions(), " positions, but the data's samples have ", data.input_shape[0],
                 "; shorten them, or give the model more");
  }
}

std::int64_t TransformerModel::output_size(const DataInfo& /*data*/, std::int64_t vocabulary,
                                           std::int64_t /*trained_outputs*/) const {
  return vocabulary;
}

std::unique_ptr<Objective> TransformerModel::objective(const DataInfo& /*data*/, std::int64_t /*outputs*/,
                                                       const Dataset* /*training_data*/) const {
  return std::make_unique<TokenPrediction>(traits().task);
}

Model TransformerModel::build(const DataInfo& data, RandomKey key, const ModelSources& sources) const {
  const bool is_new = sources.stored == nullptr;
  Node tree = config_tree(sources.stored);
  if (is_new && use_pretrained) untie_if_stored_apart(tree);
  const std::unique_ptr<TransformerConfig> config = read_config(tree);
  require_fitting_data(data, *config);
  const std::int64_t tokens =
      std::max(data.inputs[0].vocabulary, traits().task == TextTask::label ? 0 : data.num_classes);
  const std::int64_t vocabulary = config->vocab_size.value_or(tokens);
  config->vocab_size = vocabulary;
  if (vocabulary < tokens) {
    throw BadKey("", "has a vocab_size of ", vocabulary, ", but the data has ", tokens,
                 " tokens; use the model's own tokenizer, or leave vocab_size out");
  }
  std::vector<std::string> kept_labels = trained_labels(tree, sources.stored);
  const std::int64_t outputs = output_size(data, vocabulary, std::ssize(kept_labels));
  // With outputs to spare, only classes that are ids have a known place among them.
  const bool has_unplaced_classes = data.has_classes() && outputs > data.num_classes && data.class_name(0) != "0";
  if (outputs != std::ssize(kept_labels) || has_unplaced_classes) kept_labels.clear();
  if (is_new && !kept_labels.empty()) require_same_problem(tree, data);
  if (num_classes && num_classes != outputs) {
    throw BadKey("num_classes", "is ", *num_classes, ", but the model gives ", outputs, "; leave it out");
  }

  auto graph = std::make_unique<Graph>(network(*config, outputs));
  require_room_for_weights(*graph);
  if (is_new) set_weights(*graph, *config, data, key, !kept_labels.empty());
  if (is_new && !kept_labels.empty()) {
    log::info("the head goes on being trained; its outputs are ", few_of(kept_labels));
  }
  tree.set("vocab_size", Node::scalar(cat(vocabulary)));
  tree.set("model_type", Node::string(std::string(config->own_type())));
  tree = exported_config(std::move(tree), data);
  if (traits().task == TextTask::label) name_outputs(tree, data, outputs, kept_labels);
  Assets assets = {{config_file, to_json(with_sorted_keys(std::move(tree)))}};
  if (const auto settings = generation_config(sources.stored)) assets[generation_config_file] = *settings;
  return {.root = std::move(graph),
          .objective = objective(data, outputs, sources.training_data),
          .num_classes = data.has_classes() ? std::max(outputs, data.num_classes) : 0,
          .assets = std::move(assets),
          .heads = traits().task == TextTask::label ? traits().heads : std::vector<std::string>()};
}

void TransformerModel::set_weights(Graph& graph, const TransformerConfig& config, const DataInfo& data, RandomKey key,
                                   bool keeps_head) const {
  TensorStore fresh = gather_tensors(graph);
  if (use_pretrained) {
    const bool drops_tensors =
        std::ranges::any_of(std::array{"n_layer", "num_hidden_layers", "attention_bias", "mlp_bias"},
                            [&](const char* name) { return is_overridden(name); });
    PretrainedRules rules{.base_prefix = traits().base_prefix,
                          .heads = traits().heads,
                          .spare = {"*cls.*", "*pooler.*", "classifier.*", "lm_head.*", "*attn.bias", "*masked_bias",
                                    "*position_ids", "*token_type_ids", "*inv_freq"},
                          .refuses_other_tensors = !drops_tensors};
    if (!keeps_head) rules.replaced = {"classifier"};
    fresh = load_pretrained(Repository::open(source_name()), fresh, rules);
    standardise_head(gather_tensors(graph), data);
  }
  if (is_overridden("id2label") &&
      (!keeps_head || std::ranges::count(fresh, "classifier.weight", &StoreEntry::name) > 0)) {
    throw BadKey("config_overrides.id2label",
                 "has no effect, since the weights have no head with that many outputs to keep; remove it");
  }
  if (is_overridden("initializer_range") && fresh.empty()) {
    throw BadKey("config_overrides.initializer_range", "has no effect, since all weights are loaded; remove it");
  }
  for (const StoreEntry& entry : fresh) {
    if (entry.tensor.dim() == 1) {
      entry.tensor.tensor_data().fill_(entry.name.ends_with("bias") ? 0 : 1);
    } else {
      kernels::fill_normal(entry.tensor, key.with(entry.name), init_std(entry.name, config));
    }
  }
  apply_initializers(graph, key, initializers);
}

Node TransformerModel::exported_config(Node tree, const DataInfo& data) const {
  for (const char* stale : {"id2label", "label2id", "num_labels", "torch_dtype"}) tree.erase(stale);
  if (traits().task != TextTask::label) tree.erase("problem_type");
  // By these, `transformers` would load code from elsewhere. Names with an underscore are its private ones.
  std::erase_if(tree.children, [](const Node& value) {
    return value.key == "auto_map" || value.key == "custom_pipelines" || value.key.ends_with("_implementation") ||
           value.key.starts_with('_');
  });
  tree.set("architectures", Node::of(Node::Kind::list)).children = {Node::string(std::string(traits().python_class))};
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
  if (!use_pretrained || traits().task != TextTask::next_token) return std::nullopt;
  const std::optional<fs::path> file = Repository::open(source_name()).find(generation_config_file);
  if (!file) return std::nullopt;
  Node settings = read_json_object(*file, cat(source_name(), '/', generation_config_file));
  for (const Node& value : config_overrides.children) {
    if (value.key.ends_with("_token_id")) settings.set(value.key, value.is_none() ? Node() : value);
  }
  return to_json(settings);
}

}  // namespace trainctl
