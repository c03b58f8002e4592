#pragma once

#include <cstdint>

#include "base/clock.h"

namespace trainctl {

/// A run's length, which gives meaning to times in `ep` and `dur`.
class Timeline {
 public:
  /// `max_duration` is as written. Throws BadValue if `ratio` scales it to nothing.
  Timeline(Time max_duration, double ratio, std::int64_t batches_per_epoch);

  /// The length of the run, scaled.
  Time end() const { return end_; }
  /// `time` as a count of batches, samples or tokens, stretched by `scale_schedule_ratio`.
  Time scaled(Time time) const { return convert(time, ratio_); }
  /// The same without stretching.
  Time unscaled(Time time) const { return convert(time, 1); }

 private:
  Time convert(Time time, double ratio) const;

  Time end_;
  double ratio_;
  double batches_per_epoch_;
};

}  // namespace trainctl
