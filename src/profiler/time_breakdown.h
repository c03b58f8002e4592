#pragma once

#include <array>
#include <map>
#include <string>

#include "base/trace.h"

namespace trainctl {

/// Where the time has gone. Every moment counts once.
class TimeBreakdown {
 public:
  /// `layer` is empty outside the model.
  void charge(Work row, const std::string& layer, const std::string& kind, double seconds);
  void count_step() { ++steps_; }
  std::int64_t steps() const { return steps_; }

  /// A table of the rows, and one of the ten costliest layers.
  std::string tables() const;

 private:
  struct LayerTime {
    std::string kind;
    double forward = 0;
    double backward = 0;
  };

  std::array<double, static_cast<std::size_t>(Work::other) + 1> rows_{};
  std::map<std::string, LayerTime> layers_;
  std::int64_t steps_ = 0;
};

std::string_view name_of(Work work);

}  // namespace trainctl
