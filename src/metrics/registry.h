#pragma once

#include "metrics/metric.h"

namespace trainctl {

enum class SearchRole : std::uint8_t {
  query,
  document,
  member,  ///< A query. If there are no documents, the other members are searched.
};

// Each list is in the order in which its metrics are logged.

/// Of class scores. With `is_binary`, also those that take only two classes.
MetricList class_metrics(bool is_binary);
/// Of two classes that a threshold parts. They choose it, if the options have a rule.
MetricList threshold_metrics();
MetricList regression_metrics();
/// Of the median, and of `quantiles`, which has a row for each sample.
MetricList quantile_metrics();
/// Of logits against probabilities.
MetricList probability_metrics();
/// Of logits against any number of labels for each sample.
MetricList label_metrics();
MetricList next_token_metrics();
MetricList masked_token_metrics();
/// Of the rewards of chosen and rejected answers, as [samples, 2].
MetricList preference_metrics();
/// Of the entities that tags spell. `words` has a TaggedWord in each row, and `entities` the true ones.
MetricList entity_metrics();
/// Of vectors, by their dot products. `texts` has a key for each, `roles` a SearchRole, and `groups` what a query and
/// its documents share.
MetricList retrieval_metrics();
/// Of scores against gains from 0 to 1. `queries` has each row's key.
MetricList reranking_metrics();
/// Of similarities against scores.
MetricList similarity_metrics();
/// Of pixels. `right`, `predicted` and `present` count them for each class, and `own_loss` is their cross-entropy.
MetricList mask_metrics();
/// Of boxes. `matches` has a MatchedDetection in each row, with the bits of its score. `present` counts each class's
/// true boxes.
MetricList box_metrics();
/// Of a loss that the model computes.
MetricList own_loss_metrics();

/// The direction of the metric that a logged key ends with. Any other key goes up, unless it names a loss or an error.
Direction usual_direction(std::string_view key);
/// The same for a metric that a run is judged by. Throws BadValue, which names `remedy`, if nothing tells.
Direction direction_of(const std::string& key, std::optional<Direction> written, std::string_view remedy);

}  // namespace trainctl
