#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/empty.h>

#include "base/error.h"
#include "config/checker.h"
#include "core/device.h"
#include "metrics/registry.h"
#include "objectives/kinds.h"
#include "objectives/label_sets.h"
#include "objectives/loss_sum.h"
#include "objectives/objective_hparams.h"
#include "objectives/predictions.h"
#include "objectives/regression.h"

namespace trainctl {
namespace {

/// Binary cross-entropy for each label, averaged over labels and samples, as in `transformers`.
class MultiLabel final : public Objective {
 public:
  MultiLabel(TargetInfo target, double threshold) : target_(std::move(target)), threshold_(threshold) {}

  double count_targets(const Batch& batch) const override { return static_cast<double>(batch.targets.numel()); }

  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override {
    const Scored scored = score(outputs, batch);
    return weighted_sum_of_loss(scored.outputs, batch, [&](std::int64_t reduction) {
      return at::binary_cross_entropy_with_logits(scored.outputs, scored.targets, {}, {}, reduction);
    });
  }

  bool weighs_samples() const override { return true; }
  bool set_threshold(double threshold) override {
    threshold_ = threshold;
    return true;
  }

  MetricList metrics() const override { return label_metrics(); }
  MetricOptions metric_options() const override { return {.threshold = threshold_}; }

  Scored score(const Tensors& outputs, const Batch& batch) const override {
    if (batch.targets.min().item<double>() < 0 || batch.targets.max().item<double>() > 1) {
      throw Error(ExitCode::bad_data, few_of(target_.columns),
                  ": holds numbers outside 0 to 1; write a 0 or a 1 for each label, or choose another objective");
    }
    const Tensor logits = outputs[0].reshape(batch.targets.sizes());
    return {.outputs = logits,
            .targets = to_device_of(batch.targets, logits).to(logits.scalar_type()),
            .count = count_targets(batch)};
  }

  std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& /*batch*/,
                                       bool with_probabilities) const override {
    const std::int64_t labels = target_.shape[0];
    const Tensor probabilities =
        outputs.empty() ? at::empty({0, labels}) : outputs[0].cpu().reshape({-1, labels}).sigmoid();
    const Tensor found = probabilities.gt(threshold_).nonzero();
    const auto places = found.accessor<std::int64_t, 2>();
    PredictedColumn::Lists lists(static_cast<std::size_t>(probabilities.size(0)));
    for (std::int64_t i = 0; i < places.size(0); ++i) {
      lists[static_cast<std::size_t>(places[i][0])].push_back(target_.name_of(places[i][1]));
    }

    std::vector<PredictedColumn> columns = {{.name = "prediction", .entries = std::move(lists)}};
    if (target_.notation.contains("delimiter")) columns[0].delimiter = target_.notation.at("delimiter");
    for (std::int64_t label = 0; with_probabilities && label < labels; ++label) {
      columns.push_back({"probability_" + target_.name_of(label), numbers_in(probabilities.select(1, label))});
    }
    return columns;
  }

  Assets export_files() const override {
    Assets files = labels_file(target_, target_.shape[0]);
    files["threshold.json"] = cat("{\"threshold\": ", threshold_, "}\n");
    return files;
  }

 private:
  TargetInfo target_;
  double threshold_;
};

struct MultiLabelHparams final : ObjectiveHparams {
  static constexpr std::string_view key = "multi_label";
  static constexpr std::string_view summary = "Any number of labels for each sample.";

  std::optional<std::string> delimiter;
  double threshold = 0.5;

  void describe(Fields& f) override {
    f("delimiter", delimiter,
      "What stands between the labels in a cell, or `space`. Default: the first of | ; , that occurs.");
    f("threshold", threshold, "A label is predicted if its probability is above this.", {.above = 0, .below = 1});
  }

  void resolve(Checker& check) override {
    if (delimiter && delimiter->empty()) check.fail("delimiter", "is empty; write one, such as | or space");
  }

  TargetKind targets() const override { return TargetKind::values; }
  MetricList possible_metrics() const override { return label_metrics(); }

  std::shared_ptr<const TargetReader> target_reader(const TargetRequest& request) const override {
    return label_set_reader(request, key, delimiter == "space" ? " " : delimiter);
  }

  LossSettings loss_settings(const LossSettings& of_model) const override {
    if (of_model.has_class_weights()) throw BadKey("class_weights", "is for one class a sample; remove it");
    if (of_model.loss.value_or(Loss::binary_cross_entropy) != Loss::binary_cross_entropy) {
      throw BadKey("loss", "multi_label learns by binary_cross_entropy; remove this key");
    }
    return {.loss = Loss::binary_cross_entropy};
  }

  Head head(const TargetInfo& target, const LossSettings& /*loss*/, std::int64_t /*classes*/) const override {
    const bool is_from_cells = !target.objective.empty();
    if (!is_from_cells && (target.shape.size() != 1 || target.is_scaled())) {
      throw BadKey(
          "",
          "multi_label needs a 0 or a 1 for each label of a sample, which the targets are not; change the objective");
    }
    if (delimiter && !is_from_cells) throw BadKey("delimiter", "is for the cells of a table; remove it");
    return {.outputs = target.shape[0], .problem_type = "multi_label_classification"};
  }

  std::unique_ptr<Objective> build(const DataInfo& data, const ModelOutput& output,
                                   const Dataset* /*training_data*/) const override {
    head(data.target, output.loss, 0);
    require_output_for_each(data.target, output.shape);
    return std::make_unique<MultiLabel>(data.target, threshold);
  }
};

}  // namespace

Kind objectives::multi_label() { return kind<MultiLabelHparams>(); }

}  // namespace trainctl
