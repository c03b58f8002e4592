#include "models/hub/from_pretrained.h"

#include "config/checker.h"
#include "core/model.h"
#include "io/files/json_tree.h"
#include "models/hub/hub_advice.h"
#include "models/hub/peft_adapter.h"
#include "models/hub/source_adapter.h"
#include "models/text/families.h"
#include "models/text/transformer_model.h"
#include "models/vision/timm.h"
#include "models/vision/timm_config.h"
#include "models/vision/timm_names.h"
#include "models/vision/transformers/image_config.h"
#include "models/vision/transformers/transformers_classifier.h"
#include "remote/repository.h"

namespace trainctl {
namespace {

/// A text model of the family that its config names.
class NamedTransformer final : public TransformerModel {
 public:
  NamedTransformer(const Kind& family, bool new_head, std::unique_ptr<const PeftAdapter> peft)
      : family_(family), new_head_(new_head), adapter_(std::move(peft)) {}

 private:
  TransformerConfig* written_config() const override { return nullptr; }
  std::unique_ptr<TransformerConfig> default_config() const override {
    return std::unique_ptr<TransformerConfig>(static_cast<TransformerConfig*>(family_.make().release()));
  }
  ClassifierKeys classifier_keys() const override { return {.new_head = new_head_}; }
  const PeftAdapter* adapter() const override { return adapter_.get(); }

  Kind family_;
  bool new_head_;
  std::unique_ptr<const PeftAdapter> adapter_;
};

struct FromPretrained final : ModelHparams {
  static constexpr std::string_view key = "from_pretrained";
  static constexpr std::string_view summary =
      "A pretrained text or image model. Its config names the architecture, and the objective gives the head.";

  std::filesystem::path name;
  std::optional<std::string> revision;
  bool new_head = false;
  Node config_overrides = Node::of(Node::Kind::mapping);
  std::optional<std::filesystem::path> tokenizer_name;
  bool gradient_checkpointing = false;

  void describe(Fields& f) override {
    f.required("name", name, "A Hub id or a folder, with its weights or with one of PEFT's adapters.",
               {.is_shorthand = true, .since = 2});
    f("revision", revision, "Its branch, tag or commit on the Hub. The same as name@revision.", {.since = 2});
    f("new_head", new_head, "Start the classifier afresh, although the pretrained model has one.", {.since = 2});
    f("config_overrides", config_overrides,
      "For text: keys to change in its config.json, such as dropout rates. None removes a key.", {.since = 2});
    f("tokenizer_name", tokenizer_name, "For text: the tokenizer for data that names none. Default: the model's.",
      {.since = 2});
    f("gradient_checkpointing", gradient_checkpointing,
      "For text, and the ViT and DINOv2 of transformers: compute each block again in backward, in place of keeping its "
      "activations.",
      {.since = 2});
  }

  bool brings_weights() const override { return true; }
  ModelNeeds needs(const Assets* stored) const override {
    return with_hub_advice(advice(), [&] { return model_for(stored)->needs(stored); });
  }
  Model build(const DataInfo& data, RandomKey random, const ModelSources& sources) const override {
    return with_hub_advice(advice(), [&] { return model_for(sources.stored)->build(data, random, sources); });
  }

  std::unique_ptr<ModelHparams> model_for(const Assets* stored) const {
    std::unique_ptr<const PeftAdapter> adapter = stored == nullptr ? find_adapter() : nullptr;
    const std::string source = adapter ? adapter->config_source() : source_name();
    const Node config = config_of(source, stored);
    const Node* type = config.find("model_type");
    if (const Node* has_both = config.find("is_encoder_decoder"); has_both != nullptr && has_both->text == "true") {
      throw Error(ExitCode::bad_data, source, '/', config_file, ": ", type != nullptr ? type->text : "the model", ' ',
                  encoder_decoder_refusal);
    }
    if (const Kind* family = type != nullptr ? text_families().find(type->text) : nullptr) {
      return text_model(*family, std::move(adapter), stored);
    }
    const Node* architecture = config.find("architecture");
    const bool is_timms = architecture != nullptr && is_built_in_timm_model(architecture->text);
    if (is_timms || (type != nullptr && image_families().find(type->text) != nullptr)) {
      if (!adapter) return is_timms ? timm_model(architecture->text) : transformers_image_model(config);
      throw Error(ExitCode::bad_data, source_name(),
                  ": adapts an image model, and only adapters of text models open; merge it, and name that model");
    }

    for (const Refusal& refusal : text_families().refusals) {
      if (type == nullptr || std::ranges::count(refusal.names, type->text) == 0) continue;
      throw Error(ExitCode::bad_data, source_name(), '/', config_file, ": ", type->text, ' ', refusal.reason);
    }
    const Node* named = architecture != nullptr ? architecture : type;
    throw Error(ExitCode::bad_data, source, '/', config_file, ": ",
                named != nullptr ? named->text + " is not built in" : "names no model_type", "; from_pretrained opens ",
                join(text_families().keys(), ", "), ", ", join(image_families().keys(), ", "),
                " and the models of timm that are built in, and others come from PyTorch with exported");
  }

 private:
  /// Without its config, only the name hints that a model is for images.
  std::string_view advice() const {
    const std::string id = lower(name.native());
    const auto is_in_id = [&](const char* word) { return id.find(word) != std::string::npos; };
    return std::ranges::any_of(std::array{"timm/", "dinov2", "resnet", "vit-"}, is_in_id) ? scratch_advice : "";
  }

  std::string source_name() const { return cat(name, revision ? '@' + *revision : ""); }

  std::unique_ptr<const PeftAdapter> find_adapter() const {
    if (revision && path_exists(name)) {
      throw BadKey("revision", name, " is a folder, which has no revisions; remove this key");
    }
    Repository& repository = Repository::open(source_name());
    return PeftAdapter::is_in(repository) ? std::make_unique<PeftAdapter>(repository) : nullptr;
  }

  static Node config_of(const std::string& source, const Assets* stored) {
    if (stored == nullptr) {
      return read_json_object(Repository::open(source).get(config_file), cat(source, '/', config_file));
    }
    const auto config =
        stored->contains(timm_source_config) ? stored->find(timm_source_config) : stored->find(config_file);
    if (config != stored->end()) return parse_json_object(config->second, "the checkpoint's config");
    throw Error(ExitCode::bad_data, "the checkpoint's config: is missing; use another checkpoint");
  }

  std::unique_ptr<ModelHparams> text_model(const Kind& family, std::unique_ptr<const PeftAdapter> adapter,
                                           const Assets* stored) const {
    const std::optional<SourceAdapter> recalled = stored != nullptr ? SourceAdapter::among(*stored) : std::nullopt;
    const PeftAdapter* opened = adapter.get();
    auto model = std::make_unique<NamedTransformer>(family, new_head, std::move(adapter));
    model->use_pretrained = true;
    model->config_overrides = config_overrides;
    model->tokenizer_name = tokenizer_name;
    model->gradient_checkpointing = gradient_checkpointing;
    if (opened != nullptr) {
      model->pretrained_model_name = opened->base();
      if (!tokenizer_name) model->tokenizer_name = opened->tokenizer_source();
    } else if (recalled) {
      model->pretrained_model_name = recalled->base;
    } else {
      model->pretrained_model_name = name;
      model->revision = revision;
    }

    const Defaults known(family);
    for (const Node& value : config_overrides.children) {
      if (known.fields.find(value.key) != nullptr || value.is_none()) continue;
      throw BadKey("config_overrides." + value.key, "unknown key; ", suggestion(value.key, known.fields.names()));
    }
    return model;
  }

  void refuse_text_keys(const std::string& architecture) const {
    for (const auto& [text_key, is_set] : {std::pair("config_overrides", !config_overrides.children.empty()),
                                           {"tokenizer_name", tokenizer_name.has_value()}}) {
      if (is_set) throw BadKey(text_key, "is for text models, and ", architecture, " takes images; remove it");
    }
  }

  std::unique_ptr<ModelHparams> transformers_image_model(const Node& config) const {
    refuse_text_keys(config.find("model_type")->text);
    return transformers_classifier({.name = source_name(),
                                    .config = config,
                                    .new_head = new_head,
                                    .gradient_checkpointing = gradient_checkpointing});
  }

  std::unique_ptr<ModelHparams> timm_model(const std::string& architecture) const {
    refuse_text_keys(architecture);
    if (gradient_checkpointing) throw BadKey("gradient_checkpointing", "is not built for timm's models; remove it");
    auto model = std::make_unique<Timm>();
    model->model_name = architecture;
    model->pretrained_model_name = source_name();
    model->new_head = new_head;
    return model;
  }
};

}  // namespace

std::unique_ptr<TransformerConfig> read_text_config(const Node& tree) {
  return NamedTransformer(*text_families().find(tree.find("model_type")->text), false, nullptr).read_config(tree);
}

Kind from_pretrained_kind() { return kind<FromPretrained>(); }

PretrainedText describe_pretrained_text(const std::string& name) {
  FromPretrained settings;
  settings.name = name;
  const std::unique_ptr<ModelHparams> model = settings.model_for(nullptr);
  const auto* text = dynamic_cast<const TransformerModel*>(model.get());
  if (text == nullptr) {
    throw Error(ExitCode::bad_data, name,
                ": is an image model, and only text models open without a run; name a run's folder or a checkpoint");
  }
  return {.config = text->config_tree(nullptr), .needs = text->needs(nullptr)};
}

}  // namespace trainctl
