#include "report/curves.h"

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "core/metrics.h"
#include "loggers/metrics_reader.h"

namespace trainctl {
namespace {

constexpr int rank_of_others = 3;

}  // namespace

void Curve::Bucket::merge(const Bucket& next) {
  step = next.step;
  count += next.count;
  sum += next.sum;
  low = std::min(low, next.low);
  high = std::max(high, next.high);
}

void Curve::add(std::int64_t step, double value) {
  if (!std::isfinite(value)) return;
  const Bucket point{.step = step, .count = 1, .sum = value, .low = value, .high = value};
  if (!buckets_.empty() && buckets_.back().count < stride_) {
    buckets_.back().merge(point);
  } else {
    buckets_.push_back(point);
    shrink_to(most_buckets);
  }
}

void Curve::shrink_to(std::size_t most) {
  for (; buckets_.size() > most; stride_ *= 2) {
    for (std::size_t i = 0; i < buckets_.size(); ++i) {
      if (i % 2 == 0) {
        buckets_[i / 2] = buckets_[i];
      } else {
        buckets_[i / 2].merge(buckets_[i]);
      }
    }
    buckets_.resize((buckets_.size() + 1) / 2);
  }
}

int rank_of_metric(std::string_view name) {
  if (name.starts_with("loss/")) return 0;
  if (name.starts_with("metrics/")) return 1;
  return name == "lr" ? 2 : rank_of_others;
}

RunCurves read_curves(const fs::path& metrics_file, bool is_live, std::size_t most_others) {
  RunCurves curves;
  constexpr std::int64_t most_warnings = 5;
  std::int64_t bad_lines = 0;
  MetricsReader reader(metrics_file, [&](std::int64_t line, std::string_view cause) {
    if (++bad_lines > most_warnings) return;
    log::warning(metrics_file, ':', line, ": the line ", cause, ", so it is left out; correct or delete it");
  });
  std::pair<std::int64_t, std::int64_t> last;  // Epoch and batch.
  for (LoggedRecord record; reader.next(record);) {
    if (record.epoch > last.first) curves.steps_an_epoch = last.second / record.epoch;
    last = {record.epoch, record.batch};
    for (const auto& [name, value] : record.values) {
      auto curve = curves.by_metric.find(name);
      if (curve == curves.by_metric.end()) {
        if (name.starts_with(baseline_prefix)) {
          if (std::isfinite(value)) curves.baselines["metrics/" + name.substr(baseline_prefix.size())] = value;
          continue;
        }
        if (name.ends_with("/samples") || name.starts_with("profiler/")) continue;
        if (rank_of_metric(name) == rank_of_others && most_others == 0) {
          curves.leaves_metrics_out = true;
          continue;
        }
        most_others -= rank_of_metric(name) == rank_of_others ? 1 : 0;
        curve = curves.by_metric.try_emplace(name).first;
      }
      curve->second.add(record.batch, value);
    }
  }
  if (!is_live) reader.finish();
  if (bad_lines > most_warnings) {
    log::warning(metrics_file, ": leaving out ", counted(bad_lines - most_warnings, "more line"),
                 " that cannot be read");
  }
  return curves;
}

}  // namespace trainctl
