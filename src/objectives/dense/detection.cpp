#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <bit>

#include "core/autocast.h"
#include "core/model.h"
#include "data/dense/boxed_images.h"
#include "io/images/drawing.h"
#include "io/images/mask.h"
#include "metrics/box_precision.h"
#include "metrics/registry.h"
#include "objectives/dense/box_losses.h"
#include "objectives/dense/pictures.h"
#include "objectives/dense/python_scripts.h"
#include "objectives/kinds.h"
#include "objectives/objective_hparams.h"
#include "objectives/predictions.h"

namespace trainctl {

namespace {

PredictedColumn box_column(const std::vector<std::vector<Detection>>& found, const TargetInfo& target) {
  std::vector<std::size_t> counts;
  PredictedColumn::Labels labels;
  std::array<PredictedColumn::Numbers, 5> numbers;
  for (const std::vector<Detection>& own : found) {
    counts.push_back(own.size());
    for (const auto& [box, label, score] : own) {
      labels.emplace_back(target.name_of(label));
      for (std::size_t field = 0; const float value : {score, box.left, box.top, box.right, box.bottom}) {
        numbers.at(field++).push_back(value);
      }
    }
  }
  constexpr int digits = 6;
  PredictedColumns fields = {{"class", std::move(labels)}};
  for (std::size_t field = 0; const char* name : {"score", "left", "top", "right", "bottom"}) {
    fields.push_back({name, std::move(numbers.at(field++)), digits});
  }
  return {"prediction", PredictedColumn::Items{std::move(counts), std::move(fields)}};
}

/// Boxes with classes. They are scored in the sample's pixels, since resizing changes no IoU.
class BoxDetection final : public Objective, public ImagePredictor {
 public:
  BoxDetection(const DataInfo& data, const DetectorLayout& layout, double threshold)
      : target_(data.target), shape_(data.input_shape), priors_(layout, shape_[1], shape_[2]), threshold_(threshold) {}

  double count_targets(const Batch& batch) const override {
    return priors_.layout().has_anchors ? static_cast<double>(batch.size()) : count_aligned_points(batch);
  }

  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override {
    const NoAutocast exact;
    return (priors_.layout().has_anchors ? multibox_loss : task_aligned_loss)(priors_, widened(outputs[0]), batch);
  }

  MetricList metrics() const override { return box_metrics(); }
  MetricList training_metrics() const override {
    MetricList sums = metrics();
    std::erase_if(sums, [](const Metric* metric) { return metric->keeps_samples(); });
    return sums;
  }
  MetricOptions metric_options() const override { return {.threshold = threshold_, .class_names = target_.names}; }

  Scored score(const Tensors& outputs, const Batch& batch) const override {
    const Tensor present = at::zeros({target_.num_classes}, at::kDouble);
    std::vector<std::int64_t> matches;
    for (std::int64_t sample = 0; sample < batch.size(); ++sample) {
      std::vector<TrueBox> truth;
      for (const BoxRow& row : true_boxes(batch, sample)) {
        const TrueBox box{corners_of(row), static_cast<std::int64_t>(row.label), row.is_crowd != 0,
                          row.is_difficult != 0};
        if (!box.is_crowd && !box.is_ignored) ++present.data_ptr<double>()[box.label];
        truth.push_back(box);
      }
      for (const MatchedDetection& match : match_detections(detect(outputs, batch, sample, 0), truth)) {
        matches.insert(matches.end(),
                       {match.label, std::bit_cast<std::uint32_t>(match.score), match.matched, match.ignored});
      }
    }
    const Tensor rows = at::empty({std::ssize(matches) / 4, 4}, at::kLong);
    std::ranges::copy(matches, rows.data_ptr<std::int64_t>());
    return {.count = present.sum().item<double>(), .named = {{"matches", rows}, {"present", present}}};
  }

  std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& batch,
                                       bool /*with_probabilities*/) const override {
    return predict_images(outputs, batch, {}).columns;
  }

  const ImagePredictor* image_predictor() const override { return this; }

  Result predict_images(const Tensors& outputs, const Batch& batch, const Request& request) const override {
    Result result;
    PredictedColumn::Integers widths;
    PredictedColumn::Integers heights;
    std::vector<std::vector<Detection>> all;
    for (const WholeImage& image : batch.images) {
      std::vector<Detection> found = detect(outputs, batch, std::ssize(all), request.threshold.value_or(threshold_));
      const auto unscale = [](float& edge, std::int64_t own, std::int64_t shown) {
        edge = static_cast<float>(double{edge} * static_cast<double>(own) / static_cast<double>(shown));
      };
      for (Detection& one : found) {
        for (float* x : {&one.box.left, &one.box.right}) unscale(*x, image.width, image.shown_width);
        for (float* y : {&one.box.top, &one.box.bottom}) unscale(*y, image.height, image.shown_height);
      }
      if (request.draws) {
        Image picture = picture_of(image);
        draw_detections(picture, found, target_.names);
        result.pictures.push_back(encode_png(picture));
      }
      widths.push_back(image.width);
      heights.push_back(image.height);
      all.push_back(std::move(found));
    }
    result.columns = {{"width", std::move(widths)}, {"height", std::move(heights)}, box_column(all, target_)};
    return result;
  }

  Assets export_files() const override {
    Assets files = detection_script(priors_.layout(), threshold_);
    files.merge(labels_file(target_, target_.num_classes));
    return files;
  }

 private:
  std::vector<Detection> detect(const Tensors& outputs, const Batch& batch, std::int64_t sample,
                                double threshold) const {
    if (batch.images.empty()) return priors_.detect(outputs[0][sample], shape_[1], shape_[2], threshold);
    const WholeImage& image = batch.images.begin()[sample];
    return priors_.detect(outputs[0][sample], image.shown_height, image.shown_width, threshold);
  }

  TargetInfo target_;
  std::vector<std::int64_t> shape_;
  PriorBoxes priors_;
  double threshold_;
};

struct DetectionHparams final : ObjectiveHparams {
  static constexpr std::string_view key = detection_objective;
  static constexpr std::string_view summary = "Any number of boxes in an image, each with a class.";

  double threshold = 0.25;

  void describe(Fields& f) override {
    f("threshold", threshold, "The least score of a box in predict, BoxPrecision and BoxRecall. mAP takes all boxes.",
      {.min = 0, .max = 1, .since = 2});
  }

  TargetKind targets() const override { return TargetKind::boxes; }
  MetricList possible_metrics() const override { return box_metrics(); }
  LossSettings loss_settings(const LossSettings& of_model) const override { return of_model; }
  Head head(const TargetInfo& /*target*/, const LossSettings& /*loss*/, std::int64_t /*classes*/) const override {
    refuse_model();
  }

  std::unique_ptr<Objective> build(const DataInfo& data, const ModelOutput& output,
                                   const Dataset* /*training_data*/) const override {
    if (!output.detector) refuse_model();
    return std::make_unique<BoxDetection>(data, *output.detector, threshold);
  }

  [[noreturn]] static void refuse_model() {
    throw BadKey(
        "", "finds no boxes, which the data has; use fpn_detector, whose backbone may be any convolutional network");
  }
};

}  // namespace

Kind objectives::detection() { return kind<DetectionHparams>(); }

}  // namespace trainctl
