#include "models/hub/from_pretrained.h"

#include "config/checker.h"
#include "core/model.h"
#include "io/files/json_tree.h"
#include "models/text/families.h"
#include "models/text/transformer_model.h"
#include "models/vision/timm.h"
#include "models/vision/timm_config.h"
#include "remote/repository.h"

namespace trainctl {
namespace {

/// A text model of the family that its config names.
class NamedTransformer final : public TransformerModel {
 public:
  NamedTransformer(const Kind& family, bool new_head) : family_(family), new_head_(new_head) {}

 private:
  TransformerConfig* written_config() const override { return nullptr; }
  std::unique_ptr<TransformerConfig> default_config() const override {
    return std::unique_ptr<TransformerConfig>(static_cast<TransformerConfig*>(family_.make().release()));
  }
  ClassifierKeys classifier_keys() const override { return {.new_head = new_head_}; }

  Kind family_;
  bool new_head_;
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
    f.required("name", name, "A Hub id or a folder, with its weights.", {.is_shorthand = true, .since = 2});
    f("revision", revision, "Its branch, tag or commit on the Hub. The same as name@revision.", {.since = 2});
    f("new_head", new_head, "Start the classifier afresh, although the pretrained model has one.", {.since = 2});
    f("config_overrides", config_overrides,
      "For text: keys to change in its config.json, such as dropout rates. None removes a key.", {.since = 2});
    f("tokenizer_name", tokenizer_name, "For text: the tokenizer for data that names none. Default: the model's.",
      {.since = 2});
    f("gradient_checkpointing", gradient_checkpointing,
      "For text: compute each block again in backward, in place of keeping its activations.", {.since = 2});
  }

  bool brings_weights() const override { return true; }
  ModelNeeds needs(const Assets* stored) const override { return model_for(stored)->needs(stored); }
  Model build(const DataInfo& data, RandomKey random, const ModelSources& sources) const override {
    return model_for(sources.stored)->build(data, random, sources);
  }

 private:
  std::string source_name() const { return cat(name, revision ? '@' + *revision : ""); }

  Node config_of(const Assets* stored) const {
    if (stored != nullptr) {
      const auto config =
          stored->contains(timm_source_config) ? stored->find(timm_source_config) : stored->find(config_file);
      if (config != stored->end()) return parse_json_object(config->second, "the checkpoint's config");
      throw Error(ExitCode::bad_data, "the checkpoint's config: is missing; use another checkpoint");
    }
    if (revision && path_exists(name)) {
      throw BadKey("revision", name, " is a folder, which has no revisions; remove this key");
    }
    return read_json_object(Repository::open(source_name()).get(config_file), cat(source_name(), '/', config_file));
  }

  std::unique_ptr<ModelHparams> model_for(const Assets* stored) const {
    const Node config = config_of(stored);
    const Node* type = config.find("model_type");
    if (const Kind* family = type != nullptr ? text_families().find(type->text) : nullptr) return text_model(*family);
    const Node* architecture = config.find("architecture");
    if (architecture != nullptr && is_built_in_timm_model(architecture->text)) return image_model(architecture->text);

    for (const Refusal& refusal : text_families().refusals) {
      if (type == nullptr || std::ranges::count(refusal.names, type->text) == 0) continue;
      throw Error(ExitCode::bad_data, source_name(), '/', config_file, ": ", type->text, ' ', refusal.reason);
    }
    const Node* named = architecture != nullptr ? architecture : type;
    throw Error(ExitCode::bad_data, source_name(), '/', config_file, ": ",
                named != nullptr ? named->text + " is not built in" : "names no model_type", "; from_pretrained opens ",
                join(text_families().keys(), ", "),
                " and timm's ResNets and vision transformers, and others come from PyTorch with exported");
  }

  std::unique_ptr<ModelHparams> text_model(const Kind& family) const {
    auto model = std::make_unique<NamedTransformer>(family, new_head);
    model->pretrained_model_name = name;
    model->revision = revision;
    model->use_pretrained = true;
    model->config_overrides = config_overrides;
    model->tokenizer_name = tokenizer_name;
    model->gradient_checkpointing = gradient_checkpointing;

    const Defaults known(family);
    for (const Node& value : config_overrides.children) {
      if (known.fields.find(value.key) != nullptr || value.is_none()) continue;
      throw BadKey("config_overrides." + value.key, "unknown key; ", suggestion(value.key, known.fields.names()));
    }
    return model;
  }

  std::unique_ptr<ModelHparams> image_model(const std::string& architecture) const {
    for (const auto& [text_key, is_set] : {std::pair("config_overrides", !config_overrides.children.empty()),
                                           {"tokenizer_name", tokenizer_name.has_value()},
                                           {"gradient_checkpointing", gradient_checkpointing}}) {
      if (is_set) throw BadKey(text_key, "is for text models, and ", architecture, " takes images; remove it");
    }
    auto model = std::make_unique<Timm>();
    model->model_name = architecture;
    model->pretrained_model_name = source_name();
    model->new_head = new_head;
    return model;
  }
};

}  // namespace

Kind from_pretrained_kind() { return kind<FromPretrained>(); }

}  // namespace trainctl
