#include <c10/util/accumulate.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "metrics/registry.h"
#include "objectives/class_weights.h"
#include "objectives/classification.h"
#include "objectives/kinds.h"
#include "objectives/objective_hparams.h"

namespace trainctl {
namespace {

using Shape = std::vector<std::int64_t>;

/// Where the output has its scores, and for how many classes.
std::pair<ScoreLayout, std::int64_t> find_scores(const TargetInfo& target, const Shape& output) {
  const Shape& wanted = target.shape;
  if (target.num_classes == 2 && c10::multiply_integers(output) == c10::multiply_integers(wanted)) {
    return {ScoreLayout::single, 2};
  }
  if (output.size() == wanted.size() + 1) {
    const bool fits_last =
        std::equal(wanted.begin(), wanted.end(), output.begin()) && output.back() >= target.num_classes;
    const bool fits_first =
        std::equal(wanted.begin(), wanted.end(), output.begin() + 1) && output[0] >= target.num_classes;
    // Where both fit, pixels have their scores first and positions last.
    if (fits_first && (!fits_last || wanted.size() >= 2)) return {ScoreLayout::channels, output[0]};
    if (fits_last) return {ScoreLayout::last, output.back()};
  }
  Shape needed = wanted;
  needed.push_back(target.num_classes);
  throw BadKey(
      "", "gives ", shape_text(output), " for a sample, but targets in ", target.num_classes, " classes need ",
      shape_text(needed), "; change its last layers",
      target.num_classes == 2 && wanted.size() == 1 ? ", or for several labels set objective: multi_label" : "");
}

struct ClassificationHparams final : ObjectiveHparams {
  static constexpr std::string_view key = "classification";
  static constexpr std::string_view summary = "One class for each sample, position or pixel.";

  LossSettings settings;
  DecisionThreshold threshold;

  void describe(Fields& f) override {
    settings.describe(f);
    f("threshold", threshold,
      "Of two classes, the positive one is predicted above this probability. f1, balanced_accuracy or accuracy "
      "chooses it on the validation data.",
      {.since = 2});
  }

  TargetKind targets() const override { return TargetKind::classes; }
  MetricList possible_metrics() const override { return threshold ? threshold_metrics() : class_metrics(true); }
  bool can_be_head() const override { return true; }
  LossSettings loss_settings(const LossSettings& of_model) const override { return settings.with(of_model); }

  Head head(const TargetInfo& /*target*/, const LossSettings& loss, std::int64_t classes) const override {
    return {.outputs = loss.loss == Loss::binary_cross_entropy ? 1 : classes};
  }

  std::unique_ptr<Objective> build(const DataInfo& data, const ModelOutput& output,
                                   const Dataset* training_data) const override {
    const TargetInfo& target = data.target;
    const std::optional<Loss> loss = output.loss.loss;
    if (loss == Loss::binary_cross_entropy && target.num_classes > 2) {
      throw BadKey("loss", "binary_cross_entropy takes 2 classes, but the data has ", target.num_classes,
                   "; write cross_entropy");
    }
    if (loss && loss != Loss::cross_entropy && loss != Loss::binary_cross_entropy) {
      throw BadKey(
          "loss", "is for regression, but the targets are classes; leave it out, or set the data's task to regression");
    }
    const auto [layout, classes] = find_scores(target, output.shape);
    if (classes > std::max(target.num_classes, output.declared_classes)) {
      const std::string cause = cat("gives ", classes, " scores, but the data has ", target.num_classes, " classes");
      // Numbered classes need not all occur.
      if (!target.names.empty()) throw BadKey("", cause, "; give its last layer ", target.num_classes, " outputs");
      if (training_data != nullptr) log::warning("the model ", cause);
    }
    if (loss == Loss::binary_cross_entropy && layout != ScoreLayout::single) {
      throw BadKey("loss", "binary_cross_entropy needs one output, but the model gives ", shape_text(output.shape),
                   "; write cross_entropy");
    }
    if (threshold && (classes != 2 || !target.shape.empty())) {
      throw BadKey("threshold", "is for samples that have one of two classes; remove it");
    }
    return std::make_unique<Classification>(
        target, Classification::Options{.classes = classes,
                                        .layout = layout,
                                        .class_weights = class_weights_for(output.loss.class_weights.written, target,
                                                                           training_data, classes),
                                        .is_one_vs_rest = output.is_one_vs_rest,
                                        .threshold = threshold});
  }
};

}  // namespace

Kind objectives::classification() { return kind<ClassificationHparams>(); }

}  // namespace trainctl
