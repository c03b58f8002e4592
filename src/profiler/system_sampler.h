#pragma once

#include <condition_variable>
#include <thread>

#include "profiler/profiler_settings.h"
#include "profiler/trace_events.h"

namespace trainctl {

/// Adds the machine's counters to a trace when it starts, at intervals, and when it ends.
class SystemSampler {
 public:
  SystemSampler(const SystemProfilerSettings& settings, bool has_gpu, TraceEvents& events);

 private:
  void sample();
  void sample_processors();

  const SystemProfilerSettings& settings_;
  bool has_gpu_;
  TraceEvents& events_;
  double busy_ticks_ = 0;
  double all_ticks_ = 0;
  std::jthread thread_;
};

}  // namespace trainctl
