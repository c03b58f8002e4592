#pragma once

#include "metrics/metric.h"

namespace trainctl {

/// Gives every rank what all have measured together. It is a collective.
void merge_over_ranks(MetricState& state);

}  // namespace trainctl
