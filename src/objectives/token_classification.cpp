#include <ATen/ops/cat.h>

#include "base/error.h"
#include "core/model.h"
#include "data/tagged/tagged_windows.h"
#include "metrics/registry.h"
#include "objectives/classification.h"
#include "objectives/found_entities.h"
#include "objectives/kinds.h"
#include "objectives/objective_hparams.h"

namespace trainctl {
namespace {

/// Cross-entropy at each token that has a tag. It is scored by the entities that the tags spell.
class TokenClassification final : public Objective {
 public:
  explicit TokenClassification(const TargetInfo& target)
      : tags_(target.names), of_tokens_(target, {.classes = target.num_classes}) {}

  double count_targets(const Batch& batch) const override { return of_tokens_.count_targets(batch); }
  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override {
    return of_tokens_.summed_loss(outputs, batch);
  }

  /// The texts of a prediction may have any number of windows, which go through the model a few at a time.
  Tensors run_model(const Model& model, const Batch& batch, const Context& context) const override {
    if (!batch.side.contains(text_offsets)) return Objective::run_model(model, batch, context);
    constexpr std::int64_t least_at_a_time = 16;
    const std::int64_t step = std::max(batch.side.at(text_offsets).numel() - 1, least_at_a_time);
    std::vector<Tensor> logits;
    for (std::int64_t first = 0; first < batch.size(); first += step) {
      const Batch part = batch.slice(first, first + step);
      logits.push_back(model.run(*model.root, part.inputs, model.context_for(part, context.mode))[0]);
    }
    return {at::cat(logits)};
  }

  MetricList metrics() const override { return entity_metrics(); }
  MetricList training_metrics() const override { return of_tokens_.training_metrics(); }
  MetricOptions metric_options() const override {
    return {.classes = std::ssize(tags_.names()), .tags = tags_.names()};
  }

  Scored score(const Tensors& outputs, const Batch& batch) const override {
    Scored scored = of_tokens_.score(outputs, batch);
    const Tensor entities = batch.side.at(true_entities).flatten(0, 1);
    scored.named = {{"words", PredictedWords(outputs[0], batch).words},
                    {"entities", entities.index_select(0, entities.select(1, 1).nonzero().flatten())}};
    return scored;
  }

  std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& batch,
                                       bool with_probabilities) const override {
    if (with_probabilities) throw Error(ExitCode::bad_recipe, "--probabilities: each entity has its score; remove it");
    return {entity_column(outputs, batch, tags_)};
  }

  Assets export_files() const override { return of_tokens_.export_files(); }

 private:
  TagSet tags_;
  Classification of_tokens_;
};

struct TokenClassificationHparams final : ObjectiveHparams {
  static constexpr std::string_view key = tagging_objective;
  static constexpr std::string_view summary = "A tag for each word of a text, and the entities that those spell.";

  void describe(Fields& /*f*/) override {}

  TargetKind targets() const override { return TargetKind::tags; }
  MetricList possible_metrics() const override { return entity_metrics(); }

  LossSettings loss_settings(const LossSettings& of_model) const override {
    if (of_model.is_default()) return of_model;
    throw BadKey("", "tags are learnt by plain cross-entropy; leave loss and class_weights out");
  }

  Head head(const TargetInfo& /*target*/, const LossSettings& /*loss*/, std::int64_t classes) const override {
    return {.kind = HeadKind::token_classifier, .outputs = classes};
  }

  std::unique_ptr<Objective> build(const DataInfo& data, const ModelOutput& output,
                                   const Dataset* /*training_data*/) const override {
    const std::vector<std::int64_t> needed = {data.input_shape[0], data.target.num_classes};
    if (output.shape != needed) {
      throw BadKey("", "gives ", shape_text(output.shape), " for a sample, but a tag for each token needs ",
                   shape_text(needed), "; change its last layers, or use from_pretrained");
    }
    return std::make_unique<TokenClassification>(data.target);
  }
};

}  // namespace

Kind objectives::token_classification() { return kind<TokenClassificationHparams>(); }

}  // namespace trainctl
