#pragma once

#include "core/diagnostics.h"
#include "metrics/metric.h"

namespace trainctl {

/// The statistics that `diagnose` needs for a model with these metrics.
std::vector<Statistic> diagnostic_statistics(const MetricList& metrics, const MetricOptions& options);

Diagnostics diagnose(const MetricState& state, const MetricOptions& options);

}  // namespace trainctl
