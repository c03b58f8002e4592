#include <bit>
#include <numeric>

#include "core/objective.h"
#include "metrics/box_precision.h"
#include "metrics/registry.h"
#include "metrics/statistics.h"

namespace trainctl {

namespace {

void keep_matches(const Scored& batch, const MetricOptions& /*options*/, MetricState& state) {
  keep_keys(state, "matches", batch.named.at("matches"));
  add_by_output(state, "present", batch.named.at("present"));
}

std::vector<MatchedDetection> matches_in(std::span<const std::int64_t> rows) {
  std::vector<MatchedDetection> matches;
  for (; !rows.empty(); rows = rows.subspan(4)) {
    matches.push_back({.label = rows[0],
                       .score = std::bit_cast<float>(static_cast<std::uint32_t>(rows[1])),
                       .matched = static_cast<std::uint16_t>(rows[2]),
                       .ignored = static_cast<std::uint16_t>(rows[3])});
  }
  return matches;
}

void take_average_precisions(const MetricOptions& /*options*/, MetricState& state) {
  std::vector<MatchedDetection> matches = matches_in(state.keys.at("matches"));
  // Equal scores must not be ordered by which rank had them.
  std::ranges::sort(matches, {}, [](const MatchedDetection& one) { return std::pair(one.matched, one.ignored); });
  for (const auto& precisions : average_precisions(std::move(matches), state.sums_by_output.at("present"))) {
    state.sums_by_output["ap"].push_back(std::reduce(precisions.begin(), precisions.end()) / iou_threshold_count);
    state.sums_by_output["ap50"].push_back(precisions[0]);
  }
}

/// Of the classes that have true boxes.
template <bool IsAt50>
Metrics precision_by_class(const MetricState& state, const MetricOptions& options) {
  Metrics values;
  for (std::size_t label = 0; const double value : state.sums_by_output.at(IsAt50 ? "ap50" : "ap")) {
    if (!std::isnan(value)) values.emplace_back(options.class_names.at(label), value);
    ++label;
  }
  return values;
}

template <bool IsAt50>
Metric mean_precision_metric(std::string_view name, std::string_view name_by_class) {
  const auto mean = [](const MetricState& state, const MetricOptions& options) {
    return mean_of_values(precision_by_class<IsAt50>(state, options));
  };
  return {.name = name,
          .value = {{keep_matches}, mean, take_average_precisions},
          .memory = MetricMemory::number_per_sample,
          .by_type = precision_by_class<IsAt50>,
          .name_by_type = name_by_class};
}

/// Those that `predict` gives, at an IoU of 0.5.
void count_confident_boxes(const Scored& batch, const MetricOptions& options, MetricState& state) {
  const Tensor& rows = batch.named.at("matches");
  double right = 0;
  double predicted = 0;
  for (const MatchedDetection& match :
       matches_in({rows.const_data_ptr<std::int64_t>(), static_cast<std::size_t>(rows.numel())})) {
    if (match.score < options.threshold || (match.ignored & 1U) != 0) continue;
    ++predicted;
    right += match.matched & 1U;
  }
  state.sums["right"] += right;
  state.sums["predicted"] += predicted;
}

double precision_of_boxes(const MetricState& state, const MetricOptions& /*options*/) {
  return state.sums.at("right") / std::max(state.sums.at("predicted"), 1.0);
}

double recall_of_boxes(const MetricState& state, const MetricOptions& /*options*/) { return state.mean("right"); }

}  // namespace

MetricList box_metrics() {
  static const Metric over_all_ious = mean_precision_metric<false>("mAP", "AP");
  static const Metric at_50 = mean_precision_metric<true>("mAP50", "AP50");
  static const Metric precision{.name = "BoxPrecision", .value = {{count_confident_boxes}, precision_of_boxes}};
  static const Metric recall{.name = "BoxRecall", .value = {{count_confident_boxes}, recall_of_boxes}};
  return {&over_all_ious, &at_50, &precision, &recall};
}

}  // namespace trainctl
