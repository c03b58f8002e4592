#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/files.h"

namespace trainctl {

/// A metric over steps, in memory that does not grow with their number. Neighbours are merged into buckets, which
/// keep their extremes, so that a spike still shows.
class Curve {
 public:
  /// About the width of a chart in pixels.
  static constexpr std::size_t most_buckets = 600;

  struct Bucket {
    std::int64_t step = 0;  ///< The last.
    std::int64_t count = 0;
    double sum = 0;
    double low = 0;
    double high = 0;

    void merge(const Bucket& next);
  };

  /// Values that are not finite are left out.
  void add(std::int64_t step, double value);
  /// Merges until there are at most this many buckets.
  void shrink_to(std::size_t most);

  const std::vector<Bucket>& buckets() const { return buckets_; }
  bool is_merged() const { return stride_ > 1; }

 private:
  std::vector<Bucket> buckets_;
  std::int64_t stride_ = 1;
};

struct RunCurves {
  std::map<std::string, Curve> by_metric;
  std::map<std::string, double> baselines;  ///< What a constant guess scores, by the metric's key.
  bool leaves_metrics_out = false;
  std::int64_t steps_an_epoch = 0;  ///< 0 if the log does not show it.
};

/// The order of charts: lower comes first.
int rank_of_metric(std::string_view name);

/// Of the metrics that are neither losses, rates nor results of evaluation, it reads the first `most_others`. It warns
/// of lines that it cannot read, but not of the last while the run is live and may be writing it.
RunCurves read_curves(const fs::path& metrics_file, bool is_live, std::size_t most_others);

}  // namespace trainctl
