#include "models/text/transformer_model.h"

#include "base/log.h"
#include "config/binding.h"
#include "core/model.h"
#include "io/files/json_tree.h"
#include "kernels/random_fill.h"
#include "models/hub/head_units.h"
#include "models/hub/hub_config.h"
#include "models/hub/peft_adapter.h"
#include "models/hub/pretrained.h"
#include "models/hub/sentence_files.h"
#include "models/hub/trained_head.h"
#include "models/text/heads.h"

namespace trainctl {
namespace {

HeadKind head_for(const TargetInfo& target) {
  switch (target.kind) {
    case TargetKind::next_tokens: return HeadKind::causal_lm;
    case TargetKind::masked_tokens: return HeadKind::masked_lm;
    case TargetKind::tags: return HeadKind::token_classifier;
    case TargetKind::matches: return HeadKind::pooling;
    default: return HeadKind::classifier;
  }
}

struct HeadFacts {
  std::string_view prediction;
  std::string_view peft_task;
};

HeadFacts facts_of(HeadKind head) {
  switch (head) {
    case HeadKind::classifier: return {"a label for each text", "SEQ_CLS"};
    case HeadKind::causal_lm: return {"the next token", "CAUSAL_LM"};
    case HeadKind::masked_lm: return {"masked tokens", ""};
    case HeadKind::token_classifier: return {"a tag for each word", "TOKEN_CLS"};
    case HeadKind::pooling: return {"a vector for each text", "FEATURE_EXTRACTION"};
  }
  return {};
}

std::string_view prediction_of(HeadKind head) { return facts_of(head).prediction; }
bool predicts_tokens(HeadKind head) { return head == HeadKind::causal_lm || head == HeadKind::masked_lm; }

/// Where sentence-transformers keeps the activation of a CrossEncoder, now and before its release 4.
bool has_raw_score(const Node& config) {
  const auto [activation, is_there] = config.nearest("sentence_transformers.activation_fn");
  const Node* name = is_there ? activation : config.find("sbert_ce_default_activation_function");
  return name != nullptr && name->text.ends_with("Identity");
}

ModelOutput output_of(const Head& head, const Architecture& architecture, const DataInfo& data, const Node& config) {
  ModelOutput output{.declared_classes = head.outputs,
                     .has_raw_score = has_raw_score(config),
                     .lacks_pooler = is_among(architecture.base_prefix, {"bert.", "roberta.", "mpnet."})};
  if (head.kind == HeadKind::pooling) {
    output.shape = {architecture.width * std::ssize(data.text.sentences.value().pooling)};
    return output;
  }
  if (head.kind != HeadKind::classifier) output.shape = data.target.shape;
  output.shape.push_back(head.outputs);
  return output;
}

/// A config that is read again from a checkpoint is then written to the same bytes.
Node with_sorted_keys(Node tree) {
  if (tree.is(Node::Kind::mapping)) std::ranges::stable_sort(tree.children, {}, &Node::key);
  for (Node& child : tree.children) child = with_sorted_keys(std::move(child));
  return tree;
}

void require_tokens(const DataInfo& data, HeadKind head, std::int64_t positions) {
  const bool is_classifier = head == HeadKind::classifier;
  const bool has_fitting_targets =
      !predicts_tokens(head) || (data.target.has_classes() && data.target.shape == data.input_shape);
  if (data.inputs.size() != 1 || !data.has_integer_input() || data.input_shape.size() != 1 || !has_fitting_targets) {
    throw BadKey("", "takes tokens, but the data has none to predict ", prediction_of(head), " from; use ",
                 is_classifier ? "glue, or a table with a column of text" : "text, lm or c4");
  }
  if (data.input_shape[0] > positions) {
    throw BadKey("", "takes ", positions, " positions, but the data's samples have ", data.input_shape[0],
                 "; shorten them, or give the model more");
  }
}

std::int64_t vocabulary_for(const DataInfo& data, const TransformerConfig& config, HeadKind head) {
  const std::int64_t tokens = std::max(data.inputs[0].vocabulary, predicts_tokens(head) ? data.target.num_classes : 0);
  const std::int64_t vocabulary = config.vocab_size.value_or(tokens);
  if (vocabulary < tokens) {
    throw BadKey("", "has a vocab_size of ", vocabulary, ", but the data has ", tokens,
                 " tokens; use the model's own tokenizer, or leave vocab_size out");
  }
  if (config.architecture().padding_id >= vocabulary) {
    throw BadKey("", "its pad_token_id is not among its ", vocabulary, " tokens; leave that out");
  }
  return vocabulary;
}

/// Other heads, and the buffers that older releases of `transformers` saved.
std::vector<std::string> spare_tensors(const Architecture& architecture) {
  std::vector<std::string> patterns = {"*cls.*",       "*pooler.*",     "classifier.*",    "lm_head.*", "*attn.bias",
                                       "*masked_bias", "*position_ids", "*token_type_ids", "*inv_freq"};
  patterns.push_back(architecture.language_head.output);
  for (const HeadKind head : {HeadKind::classifier, HeadKind::token_classifier, HeadKind::masked_lm}) {
    std::ranges::copy(head_layers(architecture, head), std::back_inserter(patterns));
  }
  return patterns;
}

/// A model that is only used must have all its weights.
void report_head(const std::string& source, const std::vector<std::string>& fresh,
                 const std::vector<std::string>& kept_labels, bool is_trained) {
  if (!is_trained && !fresh.empty()) {
    throw Error(ExitCode::bad_data, source, ": its weights lack ", few_of(fresh),
                ", so its outputs would be random; train a head on it with from_pretrained, and name that run");
  }
  if (is_trained && !kept_labels.empty()) {
    log::info("the head goes on being trained; its outputs are ", few_of(kept_labels));
  }
}

}  // namespace

ModelNeeds TransformerModel::needs(const Assets* stored) const {
  const Node tree = config_tree(stored);
  const std::unique_ptr<TransformerConfig> config = read_config(tree);
  const Architecture architecture = config->architecture();
  const bool masks_tokens = !architecture.is_causal() && !is_only_classifier();
  // A checkpoint has the classes in their order already.
  const auto labels_of = [&](HeadKind head) {
    return stored == nullptr ? trained_labels(tree, architecture, head, stored) : std::vector<std::string>();
  };
  const Pooling pooling = architecture.is_causal() ? Pooling::lasttoken : Pooling::mean;
  std::string source = use_pretrained ? source_name() : "";
  if (adapter() != nullptr && is_sentence_model(Repository::open(adapter()->name()))) source = adapter()->name();
  const auto sentence_model = [source, pooling](const SentenceKeys& keys) {
    return read_sentence_model(source.empty() ? nullptr : &Repository::open(source), pooling, keys);
  };
  return {.is_for_text = true,
          .token_targets = masks_tokens ? TargetKind::masked_tokens : TargetKind::next_tokens,
          .positions = config->positions(),
          .vocabulary = config->vocab_size.value_or(0),
          .tokenizer = tokenizer_name ? tokenizer_name->native() : source_name(),
          .takes_all_positions = use_pretrained,
          .sentence_model = sentence_model,
          .head_classes = labels_of(HeadKind::classifier),
          .head_tags = labels_of(HeadKind::token_classifier),
          // Without a bias, an export could not give the targets' mean back.
          .takes_raw_targets = !architecture.classifier.has_bias};
}

void TransformerModel::require_fitting_head(HeadKind head, const Architecture& architecture, const DataInfo& data,
                                            const ModelSources& sources) const {
  const HeadKind wanted = is_only_classifier() && !sources.is_objective_named ? HeadKind::classifier : head;
  if (data.kind == DataKind::text && wanted != head_for(data.target)) {
    throw BadKey("", "predicts ", prediction_of(wanted), ", but the data is set up for ",
                 prediction_of(head_for(data.target)),
                 "; change the model, the objective, or the data and its masking");
  }
  const ClassifierKeys keys = classifier_keys();
  if (head == HeadKind::classifier) return;
  if (predicts_tokens(head) && (head == HeadKind::causal_lm) != architecture.is_causal()) {
    throw BadKey("", architecture.is_causal() ? "sees only the tokens before each" : "sees the whole text",
                 ", so it cannot learn to predict ", prediction_of(head),
                 "; change the model, the objective, or the data and its masking");
  }
  const bool has_no_labels = head != HeadKind::token_classifier;
  for (const auto& [key, is_set] :
       {std::pair("num_labels", keys.num_labels.has_value()),
        {"new_head", has_no_labels && keys.new_head},
        {"config_overrides.classifier_dropout", has_no_labels && is_overridden("classifier_dropout")},
        {"config_overrides.classifier_pooling", is_overridden("classifier_pooling")},
        {"config_overrides.seq_classif_dropout", is_overridden("seq_classif_dropout")}}) {
    if (is_set) throw BadKey(key, "has no effect on a model without a classifier; remove it");
  }
}

std::int64_t TransformerModel::classifier_outputs(const TargetInfo& target, std::int64_t needed,
                                                  std::int64_t trained_outputs) const {
  const std::optional<std::int64_t> num_labels = classifier_keys().num_labels;
  // A reranker has one score for two classes.
  const bool keeps_score = trained_outputs == 1 && target.num_classes == 2;
  if (keeps_score && num_labels.value_or(num_classes.value_or(1)) == 1) return 1;
  const std::int64_t outputs = num_labels.value_or(num_classes.value_or(needed));
  if (num_labels && (target.has_classes() ? outputs < needed : outputs != needed)) {
    throw BadKey("num_labels", "is ", outputs, ", but the data has ",
                 target.has_classes() ? cat(needed, " classes") : counted(needed, "target"),
                 "; leave it out, or change the data's task");
  }
  return outputs;
}

std::vector<std::string> TransformerModel::fit_head(Head& head, const Node& tree, const Architecture& architecture,
                                                    const TargetInfo& target, const Assets* stored) const {
  std::vector<std::string> kept = trained_labels(tree, architecture, head.kind, stored);
  if (head.kind == HeadKind::token_classifier) return kept == target.names ? kept : std::vector<std::string>();
  head.outputs = classifier_outputs(target, head.outputs, std::ssize(kept));
  // With outputs to spare, only classes that are ids have a known place among them.
  const bool has_unplaced_classes =
      target.has_classes() && head.outputs > target.num_classes && target.name_of(0) != "0";
  if (head.outputs != std::ssize(kept) || has_unplaced_classes || !has_same_meaning(kept, target)) return {};
  if (stored == nullptr) require_same_problem(tree, target);
  return kept;
}

Model TransformerModel::build(const DataInfo& data, RandomKey key, const ModelSources& sources) const {
  const TargetInfo& target = data.target;
  const bool is_new = sources.stored == nullptr;
  const LossSettings loss = sources.objective->loss_settings(classifier_keys().loss);
  Head head = sources.objective->head(target, loss, target.num_classes);

  Node tree = config_tree(sources.stored);
  require_fitting_head(head.kind, read_config(tree)->architecture(), data, sources);
  if (is_new && use_pretrained && predicts_tokens(head.kind)) untie_if_stored_apart(tree);
  const std::unique_ptr<TransformerConfig> config = read_config(tree);
  const Architecture architecture = config->architecture();
  require_tokens(data, head.kind, config->positions());
  const std::int64_t vocabulary = vocabulary_for(data, *config, head.kind);

  const bool has_labels = !label_layer(architecture, head.kind).empty();
  std::vector<std::string> kept_labels;
  if (has_labels) kept_labels = fit_head(head, tree, architecture, target, sources.stored);
  if (predicts_tokens(head.kind)) head.outputs = vocabulary;
  if (num_classes && num_classes != head.outputs) {
    throw BadKey("num_classes", "is ", *num_classes, ", but the model gives ", head.outputs, "; leave it out");
  }

  const BackboneOptions options{.vocabulary = vocabulary, .gradient_checkpointing = gradient_checkpointing};
  TextBackbone backbone =
      std::visit([&](const auto& spec) { return build_backbone(architecture, spec, options); }, architecture.backbone);
  const SentenceEncoding* sentences = data.text.sentences ? &*data.text.sentences : nullptr;
  auto graph = std::make_unique<Graph>(with_head(std::move(backbone), architecture, head, sentences));
  auto* last = dynamic_cast<Graph*>(graph->steps.back().layer.get());
  Model model{.root = std::move(graph),
              .num_classes = target.has_classes() ? std::max(head.outputs, target.num_classes) : 0,
              .heads = has_labels ? head_layers(architecture, head.kind) : std::vector<std::string>(),
              .transformers = TransformersClass{.source = source_name(),
                                                .is_pretrained = use_pretrained,
                                                .has_changed_config = changes_outputs(config_overrides),
                                                .peft_task = std::string(facts_of(head.kind).peft_task),
                                                .output_layer = label_layer(architecture, head.kind)}};
  if (last != nullptr && last->vocabulary > 0) model.language_head = last;
  if (is_new) {
    const std::vector<std::string> fresh = set_weights(model, *config, head.kind, target, key, !kept_labels.empty());
    report_head(source_name(), fresh, kept_labels, sources.training_data != nullptr);
    note_adapter(model, architecture, fresh);
  }

  tree.set("vocab_size", Node::scalar(cat(vocabulary)));
  tree.set("model_type", Node::string(std::string(config->own_type())));
  tree = exported_config(std::move(tree), python_class_of(architecture, head.kind), data);
  if (has_labels) {
    name_outputs(tree, target, head, kept_labels);
  } else {
    tree.erase("problem_type");
  }
  ModelOutput output = output_of(head, architecture, data, tree);
  output.loss = loss;
  model.objective = sources.objective->build(data, output, sources.training_data);

  model.assets[config_file] = to_json(with_sorted_keys(std::move(tree)));
  if (const auto settings = head.kind == HeadKind::causal_lm ? generation_config(sources.stored) : std::nullopt) {
    model.assets[generation_config_file] = *settings;
  }
  return model;
}

std::vector<std::string> TransformerModel::set_weights(Model& model, const TransformerConfig& config, HeadKind head,
                                                       const TargetInfo& target, RandomKey key, bool keeps_head) const {
  const Architecture architecture = config.architecture();
  const std::string output_layer = label_layer(architecture, head);
  TensorStore fresh = gather_tensors(*model.root);
  if (use_pretrained) {
    const bool drops_tensors = std::ranges::any_of(
        std::array{"n_layer", "n_layers", "num_hidden_layers", "attention_bias", "mlp_bias", "norm_bias"},
        [&](const char* name) { return is_overridden(name); });
    PretrainedRules rules{.base_prefix = architecture.base_prefix,
                          .heads = head_layers(architecture, head),
                          .spare = spare_tensors(architecture),
                          .refuses_other_tensors = !drops_tensors,
                          .of_adapter = weights_of_adapter(architecture)};
    if (!keeps_head && !output_layer.empty()) rules.replaced = {output_layer};
    fresh = load_pretrained(Repository::open(source_name()), fresh, rules, model.assets);
    if (std::ranges::count(fresh, output_layer + ".weight", &StoreEntry::name) == 0) standardise_head(model, target);
  }
  if (is_overridden("id2label") &&
      (!keeps_head || std::ranges::count(fresh, output_layer + ".weight", &StoreEntry::name) > 0)) {
    throw BadKey("config_overrides.id2label",
                 "has no effect, since the weights have no head with that many outputs to keep; remove it");
  }
  if (is_overridden("initializer_range") && fresh.empty()) {
    throw BadKey("config_overrides.initializer_range", "has no effect, since all weights are loaded; remove it");
  }
  std::vector<std::string> names;
  for (const StoreEntry& entry : fresh) {
    names.push_back(entry.name);
    if (entry.tensor.dim() == 1) {
      entry.tensor.tensor_data().fill_(entry.name.ends_with("bias") ? 0 : 1);
    } else {
      kernels::fill_normal(entry.tensor, key.with(entry.name), config.init_std(entry.name));
    }
  }
  apply_initializers(*model.root, key, initializers);
  return names;
}

}  // namespace trainctl
