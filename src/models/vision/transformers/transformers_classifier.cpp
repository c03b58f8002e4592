#include "models/vision/transformers/transformers_classifier.h"

#include "io/files/json_tree.h"
#include "kernels/random_fill.h"
#include "models/hub/head_units.h"
#include "models/hub/pretrained.h"
#include "models/hub/trained_head.h"
#include "models/vision/refit.h"
#include "models/vision/transformers/image_config.h"
#include "models/vision/transformers/image_processor.h"
#include "nn/graph.h"

namespace trainctl {
namespace {

class TransformersClassifier final : public GraphModel {
 public:
  explicit TransformersClassifier(ClassifierSource source)
      : source_(std::move(source)),
        config_(read_image_config(source_.config, config_place())),
        names_(config_->names()) {}

  bool brings_weights() const override { return true; }

  ModelNeeds needs(const Assets* stored) const override {
    ModelNeeds needs;
    if (stored != nullptr) return needs;
    const DataInfo images = read_image_processor(repository(), names_.processor, config_->num_channels);
    if (images.takes_images()) needs.images = images;
    needs.head_classes = trained_labels();
    return needs;
  }

  Network network(const DataInfo& data, std::int64_t outputs) const override {
    image_channels(data, names_.python_class, 1);
    const ImageClassifierOptions options{data.input_shape, outputs, source_.gradient_checkpointing};
    return {std::make_unique<Graph>(config_->classifier(options)), {outputs}};
  }

  Model build(const DataInfo& data, RandomKey key, const ModelSources& sources) const override {
    Model model = GraphModel::build(data, key, sources);
    model.heads = {names_.head};
    model.transformers = TransformersClass{.source = source_.name, .is_pretrained = true, .output_layer = names_.head};
    const ObjectiveFactory& objective = *sources.objective;
    const Head head = objective.head(data.target, objective.loss_settings(loss), model.num_classes);

    std::vector<std::string> kept = sources.stored == nullptr ? trained_labels() : head_labels(source_.config);
    if (std::ssize(kept) != head.outputs || !has_same_meaning(kept, data.target)) kept.clear();
    if (sources.stored == nullptr) {
      if (!kept.empty()) require_same_problem(source_.config, data.target);
      load_weights(model, data.target, key, !kept.empty());
    }

    Node config = source_.config;
    config_->adapt_to_images(config, data.input_shape);
    config.set("architectures", Codec<std::vector<std::string>>::write({names_.python_class}));
    for (const char* stale : {"_name_or_path", "num_labels", "dtype", "torch_dtype"}) config.erase(stale);
    name_outputs(config, data.target, head, kept);
    // Reading sorts the keys, so a checkpoint's config is written to the same bytes again.
    model.assets[config_file] = to_json(parse_json_object(to_json(config), config_file));
    if (data.takes_images()) model.assets[image_processor_file] = to_json(image_processor_settings(data));
    return model;
  }

 private:
  Repository& repository() const { return Repository::open(source_.name); }
  std::string config_place() const { return cat(source_.name, '/', config_file); }

  /// Empty if there is no head to keep.
  std::vector<std::string> trained_labels() const {
    if (source_.new_head || !has_trained_head(repository(), source_.config, names_.python_class, names_.head)) {
      return {};
    }
    try {
      return head_labels(source_.config);
    } catch (const BadValue& error) {
      throw Error(ExitCode::bad_data, config_place(), ": id2label: ", error.what());
    }
  }

  void load_weights(Model& model, const TargetInfo& target, RandomKey key, bool keeps_head) const {
    PretrainedRules rules{.base_prefix = names_.base_prefix,
                          .heads = model.heads,
                          .spare = {"classifier.*", "*pooler.*", "*mask_token"},
                          .refuses_other_tensors = true,
                          .refit = refit_as_transformers};
    if (!keeps_head) rules.replaced = model.heads;
    const TensorStore fresh = load_pretrained(repository(), gather_tensors(*model.root), rules, model.assets);
    if (fresh.empty()) standardise_head(model, target);
    for (const StoreEntry& entry : fresh) {
      if (entry.tensor.dim() == 1) {
        entry.tensor.tensor_data().zero_();
      } else {
        kernels::fill_normal(entry.tensor, key.with(entry.name), config_->initializer_range);
      }
    }
  }

  ClassifierSource source_;
  std::unique_ptr<ImageConfig> config_;
  ImageConfig::Names names_;
};

}  // namespace

std::unique_ptr<ModelHparams> transformers_classifier(ClassifierSource source) {
  return std::make_unique<TransformersClassifier>(std::move(source));
}

}  // namespace trainctl
