#include "core/objective.h"
#include "metrics/formulas.h"
#include "metrics/registry.h"
#include "metrics/statistics.h"

namespace trainctl {

namespace {

// Pixels are counted over all images, and then each class has its ratio. As in torchmetrics, a class that is neither
// present nor predicted is left out of the mean.

void count_pixels_by_class(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  for (const char* name : {"right", "predicted", "present"}) add_by_output(state, name, batch.named.at(name));
}

void count_right_pixels(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  state.sums["correct"] += batch.named.at("right").sum().item<double>();
}

void sum_pixel_loss(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  state.sums["loss"] += batch.own_loss;
}

/// From the pixels that are right, and the sum of those that are predicted and those that are present.
double jaccard_index(double right, double both) { return right / (both - right); }
double dice_score(double right, double both) { return 2 * right / both; }

template <auto Ratio, bool WithBackground>
Metrics ratio_by_class(const MetricState& state, const MetricOptions& options) {
  const auto& counts = state.sums_by_output;
  Metrics values;
  for (std::size_t label = 0; label < options.class_names.size(); ++label) {
    const double both = counts.at("predicted")[label] + counts.at("present")[label];
    if (both == 0 || (!WithBackground && options.background == static_cast<std::int64_t>(label))) continue;
    values.emplace_back(options.class_names[label], Ratio(counts.at("right")[label], both));
  }
  return values;
}

template <auto Ratio, bool WithBackground>
double mean_over_classes(const MetricState& state, const MetricOptions& options) {
  return mean_of_values(ratio_by_class<Ratio, WithBackground>(state, options));
}

double share_of_commonest_pixels(const MetricState& state, const MetricOptions& /*options*/) {
  return largest_share(state.sums_by_output.at("present"));
}

double constant_mean_iou(const MetricState& state, const MetricOptions& options) {
  const auto classes =
      std::ranges::count_if(state.sums_by_output.at("present"), [](double pixels) { return pixels > 0; });
  return share_of_commonest_pixels(state, options) / static_cast<double>(classes);
}

double pixel_accuracy(const MetricState& state, const MetricOptions& /*options*/) { return state.mean("correct"); }
double mean_pixel_loss(const MetricState& state, const MetricOptions& /*options*/) { return state.mean("loss"); }

}  // namespace

MetricList mask_metrics() {
  static const Metric mean_iou{.name = "MIoU",
                               .value = {{count_pixels_by_class}, mean_over_classes<jaccard_index, true>},
                               .baseline = {{count_pixels_by_class}, constant_mean_iou},
                               .by_type = ratio_by_class<jaccard_index, true>,
                               .name_by_type = "IoU"};
  static const Metric dice{.name = "Dice",
                           .value = {{count_pixels_by_class}, mean_over_classes<dice_score, false>},
                           .by_type = ratio_by_class<dice_score, false>};
  static const Metric accuracy{.name = "Accuracy",
                               .value = {{count_right_pixels}, pixel_accuracy},
                               .baseline = {{count_pixels_by_class}, share_of_commonest_pixels}};
  static const Metric cross_entropy{
      .name = "CrossEntropy", .direction = Direction::min, .value = {{sum_pixel_loss}, mean_pixel_loss}};
  return {&mean_iou, &dice, &accuracy, &cross_entropy};
}

}  // namespace trainctl
