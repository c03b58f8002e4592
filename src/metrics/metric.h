#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/direction.h"
#include "core/metrics.h"

namespace trainctl {

struct MetricOptions;
struct Scored;

/// What has been measured on some data so far. Each part has its own way of being merged over ranks.
struct MetricState {
  Numbers sums;
  std::map<std::string, std::vector<double>, std::less<>> sums_by_output;
  std::map<std::string, std::vector<float>, std::less<>> samples;
  std::map<std::string, std::vector<std::int64_t>, std::less<>> keys;  ///< Samples that a float cannot hold.

  /// A sum over the number of targets.
  double mean(const std::string& name) const { return sums.at(name) / sums.at("targets"); }
};

/// Adds a batch to some of the state. Metrics share statistics, and each is taken once.
using Statistic = void (*)(const Scored&, const MetricOptions&, MetricState&);

/// Adds sums that can only be taken once all batches and ranks are in. Metrics share these too.
using Summary = void (*)(const MetricOptions&, MetricState&);

/// A number that is computed from statistics.
struct Estimate {
  std::vector<Statistic> statistics;
  double (*compute)(const MetricState&, const MetricOptions&) = nullptr;
  Summary summary = nullptr;
};

/// What measuring a metric holds in memory.
enum class MetricMemory : std::uint8_t { sums, number_per_sample, number_per_sample_and_class };

struct Metric {
  std::string_view name;
  Direction direction = Direction::max;
  Estimate value;
  /// Its value for the best guess that is the same for every sample. Empty if there is none.
  Estimate baseline;
  MetricMemory memory = MetricMemory::sums;
  /// It has the name that Composer gives it for text. Other data gets it only if an evaluator names it.
  bool is_for_text = false;
  /// Its value for each type of entity, or each class. Null if it has no such parts.
  Metrics (*by_type)(const MetricState&, const MetricOptions&) = nullptr;
  std::string_view name_by_type;  ///< Starts their names, if `name` would not suit.
  /// Which of a Scored's `parts` it measures. Nothing for the whole.
  std::optional<std::size_t> part;
  /// Checkpoints need its value, so it is measured whatever an evaluator names.
  bool is_required = false;

  bool keeps_samples() const { return memory != MetricMemory::sums; }
};

using MetricList = std::vector<const Metric*>;

/// Metrics whose names are not known until a model is built.
class RenamedMetrics {
 public:
  void add(const Metric& metric, std::string name, std::size_t part);
  const MetricList& list() const { return list_; }

 private:
  struct Entry {
    std::string name;
    Metric metric;
  };

  std::vector<std::unique_ptr<Entry>> entries_;
  MetricList list_;
};

std::vector<std::string> names_of(const MetricList& metrics);

}  // namespace trainctl
