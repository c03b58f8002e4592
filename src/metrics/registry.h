#pragma once

#include "metrics/metric.h"

namespace trainctl {

// Each list is in the order in which its metrics are logged.

/// Of class scores. With `is_binary`, also those that take only two classes.
MetricList class_metrics(bool is_binary);
MetricList regression_metrics();
/// Of logits against probabilities.
MetricList probability_metrics();
/// Of logits against any number of labels for each sample.
MetricList label_metrics();
MetricList next_token_metrics();
MetricList masked_token_metrics();
/// Of the rewards of chosen and rejected answers, as [samples, 2].
MetricList preference_metrics();
/// Of a loss that the model computes.
MetricList own_loss_metrics();

/// The direction of the metric that a logged key ends with. Any other key goes up, unless it names a loss or an error.
Direction usual_direction(std::string_view key);

}  // namespace trainctl
