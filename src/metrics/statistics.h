#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/objective.h"
#include "metrics/metric.h"

namespace trainctl {

// What statistics are written with.

inline void keep_samples(MetricState& state, const std::string& name, const Tensor& values) {
  const Tensor dense = values.to(at::kCPU, at::kFloat).contiguous();
  std::vector<float>& kept = state.samples[name];
  kept.insert(kept.end(), dense.const_data_ptr<float>(), dense.const_data_ptr<float>() + dense.numel());
}

inline void keep_keys(MetricState& state, const std::string& name, const Tensor& values) {
  const Tensor dense = values.contiguous();
  const auto* first = dense.const_data_ptr<std::int64_t>();
  std::vector<std::int64_t>& kept = state.keys[name];
  kept.insert(kept.end(), first, first + dense.numel());
}

inline void add_by_output(MetricState& state, const std::string& name, const Tensor& values) {
  const Tensor dense = values.to(at::kCPU, at::kDouble).contiguous();
  std::vector<double>& sums = state.sums_by_output[name];
  sums.resize(static_cast<std::size_t>(dense.numel()));
  for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += dense.const_data_ptr<double>()[i];
}

/// Counts how often each of `size` numbers occurs. Ignored targets are left out.
inline void add_counts(MetricState& state, const std::string& name, const Tensor& numbers, std::int64_t size) {
  const Tensor dense = numbers.cpu().contiguous();
  std::vector<double>& counts = state.sums_by_output[name];
  counts.resize(static_cast<std::size_t>(size));
  for (const std::int64_t number :
       std::span(dense.const_data_ptr<std::int64_t>(), static_cast<std::size_t>(dense.numel()))) {
    if (number != ignored_target) ++counts.at(static_cast<std::size_t>(number));
  }
}

/// NaN if there are none.
inline double mean_of_values(const Metrics& values) {
  double sum = 0;
  for (const auto& [name, value] : values) sum += value;
  return sum / static_cast<double>(values.size());
}

/// For a baseline that does not depend on the data.
inline double always_zero(const MetricState& /*state*/, const MetricOptions& /*options*/) { return 0; }

}  // namespace trainctl
