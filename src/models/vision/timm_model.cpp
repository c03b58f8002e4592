#include "models/vision/timm_model.h"

#include "config/checker.h"
#include "io/files/json_tree.h"
#include "models/hub/hub_advice.h"
#include "models/hub/pretrained.h"
#include "models/vision/refit.h"
#include "models/vision/timm_config.h"
#include "models/vision/timm_names.h"

namespace trainctl {

void TimmModel::describe(Fields& f) {
  f("pretrained", pretrained, "Start from timm's weights on the Hub. Default: only if pretrained_model_name is set.");
  f("pretrained_model_name", pretrained_model_name,
    "A folder or a Hub id to take the weights from, in place of the usual ones.");
  f("new_head", new_head, "Start the classifier afresh, even if the pretrained one has the right size.", {.since = 2});
  GraphModel::describe(f);
}

void TimmModel::resolve(Checker& check) {
  if (pretrained == false && pretrained_model_name) {
    check.fail("pretrained", "is false, but pretrained_model_name is set; remove one of them");
  }
  if (new_head && !brings_weights()) check.fail("new_head", "is for pretrained weights; remove it, or set pretrained");
  if (brings_weights() && !initializers.empty()) {
    check.fail("initializers", "would replace the pretrained weights; remove them");
  }
}

std::string TimmModel::weights_name() const {
  std::string name = pretrained_model_name ? pretrained_model_name->native() : identity(nullptr).default_weights;
  if (name.empty()) {
    throw BadKey("pretrained", "no weights are known for this model; name some in pretrained_model_name");
  }
  return name;
}

std::optional<fs::path> TimmModel::find_config() const {
  return brings_weights() ? Repository::open(weights_name()).find(config_file) : std::nullopt;
}

ModelNeeds TimmModel::needs(const Assets* stored) const {
  ModelNeeds needs;
  if (const std::int64_t side = identity(nullptr).image_size; side > 0) {
    needs.images =
        DataInfo{.input_shape = {3, side, side}, .mean = {0.485, 0.456, 0.406}, .stddev = {0.229, 0.224, 0.225}};
  }
  const std::optional<fs::path> file = stored == nullptr ? find_config() : std::nullopt;
  if (!file) return needs;
  const TimmConfig config(read_json_object(*file, *file), *file);
  // Some that are not built have the same tensors as one that is, such as resnetblur50.
  if (!is_built_in_timm_model(config.architecture())) {
    config.refuse("architecture", config.architecture() + " is not built in; bring it from PyTorch with exported");
  }
  if (config.images().takes_images()) needs.images = config.images();
  if (!new_head) needs.head_classes = config.labels();
  return needs;
}

Model TimmModel::build(const DataInfo& data, RandomKey key, const ModelSources& sources) const {
  std::optional<TimmConfig> config;
  if (sources.stored != nullptr && sources.stored->contains(timm_source_config)) {
    config.emplace(parse_json_object(sources.stored->at(timm_source_config), timm_source_config), timm_source_config);
  } else if (const std::optional<fs::path> file = sources.stored == nullptr ? find_config() : std::nullopt) {
    config.emplace(read_json_object(*file, *file), *file);
  }
  const std::unique_ptr<TimmModel> adapted = config ? adapted_to(*config) : nullptr;
  const TimmModel& settings = adapted ? *adapted : *this;
  const Identity own = settings.identity(&data);
  if (config) config->require_arguments_of(std::array{own.arguments, own.implied_arguments});

  Model model = settings.GraphModel::build(data, key, sources);
  if (brings_weights() && sources.stored == nullptr) {
    TensorStore tensors = gather_tensors(*model.root);
    if (new_head) std::erase_if(tensors, [&](const StoreEntry& entry) { return matches_name(own.head, entry.name); });
    const PretrainedRules rules{.heads = {own.head, "fc_norm", "norm"},
                                .spare = {own.head, "norm", "fc_norm"},
                                .refuses_other_tensors = true,
                                .refit = refit_as_timm};
    with_hub_advice(pretrained_model_name ? "" : "to train from scratch, set pretrained: false",
                    [&] { load_pretrained(Repository::open(weights_name()), tensors, rules, model.assets); });
  }
  if (config) model.assets[timm_source_config] = to_json(config->whole());
  const ObjectiveFactory& objective = *sources.objective;
  const Head head = objective.head(data.target, objective.loss_settings(loss), model.num_classes);
  settings.describe_for_timm(model, data, head, config ? &*config : nullptr);
  return model;
}

void TimmModel::describe_for_timm(Model& model, const DataInfo& data, const Head& head,
                                  const TimmConfig* source) const {
  Identity own = identity(&data);
  if (own.arguments.is(Node::Kind::null)) return;
  const Node outputs = Node::scalar(cat(head.outputs));
  Node config = Node::of(Node::Kind::mapping);
  config.set("architecture", Node::string(own.architecture));
  config.set("num_classes", outputs);
  std::vector<std::string> names = data.target.names;
  if (names.size() == 2 && outputs.text == "1") names.erase(names.begin());  // A single score is the second class's.
  if (!names.empty()) config.set("label_names", Codec<std::vector<std::string>>::write(names));
  own.arguments.set("num_classes", outputs);
  config.set("model_args", std::move(own.arguments));
  config.set("pretrained_cfg", timm_image_settings(data)).set("classifier", Node::string(own.head));
  if (source != nullptr) source->carry_into(config);
  model.assets[config_file] = to_json(config);
}

}  // namespace trainctl
