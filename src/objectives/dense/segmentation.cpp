#include <ATen/ops/bincount.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros.h>

#include "core/autocast.h"
#include "core/device.h"
#include "core/model.h"
#include "data/dense/mask_values.h"
#include "io/images/drawing.h"
#include "io/tabular/prediction_writer.h"
#include "metrics/registry.h"
#include "objectives/class_weights.h"
#include "objectives/classification.h"
#include "objectives/dense/pictures.h"
#include "objectives/dense/pixel_classes.h"
#include "objectives/dense/python_scripts.h"
#include "objectives/kinds.h"
#include "objectives/objective_hparams.h"

namespace trainctl {

namespace {

struct SegmentationLoss {
  double cross_entropy_weight = 1;
  double dice_weight = 1;
  std::vector<double> class_weights;
};

/// Cross-entropy at each pixel, plus soft Dice. Whole images are scored and predicted at their own size.
class Segmentation final : public Objective, public ImagePredictor {
 public:
  Segmentation(const DataInfo& data, SegmentationLoss loss)
      : data_(data),
        classes_(data.target.num_classes),
        background_(data.resize ? data.target.noted_number("background") : 0),
        loss_(std::move(loss)),
        of_pixels_(data.target,
                   {.classes = classes_, .layout = ScoreLayout::channels, .class_weights = loss_.class_weights}) {}

  double count_targets(const Batch& batch) const override { return of_pixels_.count_targets(batch); }

  Tensor summed_loss(const Tensors& outputs, const Batch& batch) const override {
    const Tensor logits = class_logits(outputs[0]);
    const Tensor cross_entropy = widened(of_pixels_.summed_loss({logits}, batch));
    const NoAutocast exact;
    const Tensor sum = cross_entropy.mul(loss_.cross_entropy_weight);
    return loss_.dice_weight > 0 ? sum.add(dice_loss(logits, batch.targets), loss_.dice_weight * count_targets(batch))
                                 : sum;
  }

  bool runs_model_itself() const override { return data_.resize == ImageResize::tiles; }
  bool runs_model_unevenly() const override { return runs_model_itself(); }

  /// For tiled images, the outputs are each one's PixelClasses, in two tensors.
  Tensors run_model(const Model& model, const Batch& batch, const Context& context) const override {
    if (!is_tiled(batch)) return Objective::run_model(model, batch, context);
    Tensors outputs;
    for (const WholeImage& image : batch.images) {
      const PixelClasses found = classify_in_tiles(model, image, data_.target.shape, context);
      outputs.append({found.classes, at::scalar_tensor(found.loss, at::kDouble)});
    }
    return outputs;
  }

  MetricList metrics() const override { return mask_metrics(); }
  MetricList training_metrics() const override {
    const MetricList all = metrics();
    return {*std::ranges::find(all, "Accuracy", &Metric::name)};
  }
  MetricOptions metric_options() const override { return {.class_names = class_names(), .background = background_}; }

  Scored score(const Tensors& outputs, const Batch& batch) const override {
    Scored scored;
    for (const char* name : {"right", "predicted", "present"}) scored.named[name] = at::zeros({classes_}, at::kLong);
    for (std::int64_t index = 0; index < batch.size(); ++index) {
      const Tensor mask = batch.images.empty() ? batch.targets[index] : batch.images.begin()[index].read_mask();
      const PixelClasses found = classes_of(outputs, batch, index, mask);
      scored.count += count_pixels(found.classes, mask.to(at::kShort).contiguous(), scored.named);
      scored.own_loss += found.loss;
    }
    return scored;
  }

  std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& batch,
                                       bool with_probabilities) const override {
    return of_pixels_.predict(outputs.empty() ? Tensors() : Tensors{class_logits(outputs[0])}, batch,
                              with_probabilities);
  }

  const ImagePredictor* image_predictor() const override { return data_.resize ? this : nullptr; }
  std::string mask_ending() const override { return data_.takes_images() ? ".png" : ".npy"; }

  Result predict_images(const Tensors& outputs, const Batch& batch, const Request& request) const override {
    if (request.threshold) throw BadKey("threshold", "is for boxes; remove it");
    if (request.draws && !data_.takes_images()) throw BadKey("overlays", "volumes are not drawn; remove it");
    const MaskValues values = MaskValues::noted_in(data_.target);
    Result result;
    for (const std::string& name : class_names()) {
      result.columns.push_back({"pixels_" + name, PredictedColumn::Integers()});
    }
    for (std::int64_t index = 0; const WholeImage& image : batch.images) {
      const Tensor classes = classes_of(outputs, batch, index++, {}).classes.contiguous();
      const std::span labels(classes.const_data_ptr<std::int16_t>(), static_cast<std::size_t>(classes.numel()));
      const Tensor counts = at::bincount(classes.flatten(), {}, classes_);
      for (std::int64_t label = 0; PredictedColumn& column : result.columns) {
        std::get<PredictedColumn::Integers>(column.entries).push_back(counts[label++].item<std::int64_t>());
      }
      result.masks.push_back(data_.takes_images()
                                 ? encode_mask_png(values.mask_of(labels, image.width))
                                 : npy_of_bytes(std::string(labels.begin(), labels.end()), classes.sizes()));
      if (!request.draws) continue;
      Image picture = picture_of(image);
      draw_mask(picture, std::vector<std::int64_t>(labels.begin(), labels.end()), background_);
      result.pictures.push_back(encode_png(picture));
    }
    return result;
  }

  Assets export_files() const override {
    Assets files = of_pixels_.export_files();
    if (data_.resize && data_.takes_images()) files["predict.py"] = segmentation_script();
    return files;
  }

 private:
  bool is_tiled(const Batch& batch) const { return runs_model_itself() && !batch.images.empty(); }

  std::vector<std::string> class_names() const {
    std::vector<std::string> names;
    while (std::ssize(names) < classes_) names.push_back(data_.target.name_of(std::ssize(names)));
    return names;
  }

  PixelClasses classes_of(const Tensors& outputs, const Batch& batch, std::int64_t index, const Tensor& mask) const {
    if (is_tiled(batch)) return {outputs.begin()[2 * index], outputs.begin()[(2 * index) + 1].item<double>()};
    const Tensor logits = class_logits(outputs[0].slice(0, index, index + 1))[0];
    if (batch.images.empty()) return classify_pixels(logits, logits.size(1), logits.size(2), mask);
    const WholeImage& image = batch.images.begin()[index];
    return classify_pixels(logits.slice(1, 0, image.shown_height).slice(2, 0, image.shown_width), image.height,
                           image.width, mask);
  }

  /// Adds to each class's counts, and returns the number of pixels that are not ignored.
  static double count_pixels(const Tensor& classes, const Tensor& mask, const NamedTensors& counts) {
    auto* right = counts.at("right").data_ptr<std::int64_t>();
    auto* predicted = counts.at("predicted").data_ptr<std::int64_t>();
    auto* present = counts.at("present").data_ptr<std::int64_t>();
    const Tensor dense = classes.contiguous();
    const auto* found = dense.const_data_ptr<std::int16_t>();
    const auto* truth = mask.const_data_ptr<std::int16_t>();
    std::int64_t counted = 0;
    for (std::int64_t pixel = 0; pixel < mask.numel(); ++pixel) {
      if (truth[pixel] < 0) continue;
      ++counted;
      ++present[truth[pixel]];
      ++predicted[found[pixel]];
      right[found[pixel]] += found[pixel] == truth[pixel] ? 1 : 0;
    }
    return static_cast<double>(counted);
  }

  /// One less the mean soft Dice of the foreground's classes, each pooled over all these samples.
  Tensor dice_loss(const Tensor& logits, const Tensor& targets) const {
    constexpr double smoothing = 1e-5;
    const Tensor labels = to_device_of(targets, logits).unsqueeze(1);
    const Tensor is_counted = labels.ge(0).to(at::kFloat);
    const Tensor probabilities = widened(logits).contiguous().softmax(1).mul(is_counted);
    const Tensor truth = probabilities.new_zeros(probabilities.sizes()).scatter_(1, labels.clamp_min(0), is_counted);
    const auto by_class = [](const Tensor& values) { return values.sum({0, 2, 3}); };
    const Tensor dice = by_class(probabilities.mul(truth))
                            .mul(2)
                            .add(smoothing)
                            .div(by_class(probabilities).add(by_class(truth)).add(smoothing));
    const Tensor of_foreground = background_ ? dice.sum().sub(dice[*background_]).div(classes_ - 1) : dice.mean();
    return of_foreground.neg().add(1);
  }

  DataInfo data_;
  std::int64_t classes_;
  std::optional<std::int64_t> background_;
  SegmentationLoss loss_;
  Classification of_pixels_;
};

struct SegmentationHparams final : ObjectiveHparams {
  static constexpr std::string_view key = segmentation_objective;
  static constexpr std::string_view summary = "A class for each pixel of an image, by cross-entropy and soft Dice.";

  double cross_entropy_weight = 1;
  std::optional<double> dice_weight;
  ClassWeights class_weights;

  void describe(Fields& f) override {
    f("cross_entropy_weight", cross_entropy_weight, "Factor of the cross-entropy.", {.min = 0, .since = 2});
    f("dice_weight", dice_weight, "Factor of the Dice loss. Default: 0 for deeplabv3, and otherwise 1.",
      {.min = 0, .since = 2});
    f("class_weights", class_weights,
      "Weights of the classes in the cross-entropy: a list, or a mapping from class names.", {.since = 2});
  }

  TargetKind targets() const override { return TargetKind::masks; }
  MetricList possible_metrics() const override { return mask_metrics(); }

  LossSettings loss_settings(const LossSettings& of_model) const override {
    if (of_model.loss.value_or(Loss::cross_entropy) != Loss::cross_entropy) {
      throw BadKey("loss", "segmentation learns by cross-entropy and Dice; remove this key");
    }
    return LossSettings{.class_weights = class_weights}.with(of_model);
  }

  Head head(const TargetInfo& /*target*/, const LossSettings& /*loss*/, std::int64_t classes) const override {
    return {.outputs = classes};
  }

  std::unique_ptr<Objective> build(const DataInfo& data, const ModelOutput& output,
                                   const Dataset* training_data) const override {
    const TargetInfo& target = data.target;
    const std::vector<std::int64_t> needed = {target.num_classes, target.shape[0], target.shape[1]};
    const bool has_one_score =
        output.shape == target.shape || output.shape == std::vector<std::int64_t>{1, needed[1], needed[2]};
    if (output.shape != needed && (target.num_classes != 2 || !has_one_score)) {
      throw BadKey("", "gives ", shape_text(output.shape), " for a sample, but a class for each pixel needs ",
                   shape_text(needed), "; use unet, or change its last layers");
    }
    if (target.num_classes > std::numeric_limits<std::int16_t>::max()) {
      throw BadKey("", "segmentation takes up to 32,767 classes; use objective: classification");
    }
    SegmentationLoss loss{
        cross_entropy_weight, dice_weight.value_or(output.dice_weight),
        class_weights_for(output.loss.class_weights.written, target, training_data, target.num_classes)};
    if (loss.cross_entropy_weight == 0 && loss.dice_weight == 0) {
      throw BadKey("cross_entropy_weight", "leaves no loss; raise it, or dice_weight");
    }
    return std::make_unique<Segmentation>(data, std::move(loss));
  }
};

}  // namespace

Kind objectives::segmentation() { return kind<SegmentationHparams>(); }

}  // namespace trainctl
