#pragma once

#include "profiler/trace_events.h"
#include "profiler/trace_files.h"

namespace trainctl {

/// LibTorch's own profiler.
class OperatorProfiler {
 public:
  OperatorProfiler(const OperatorProfilerSettings& settings, const RunInfo& run, bool has_gpu);
  OperatorProfiler(OperatorProfiler&&) = delete;
  ~OperatorProfiler();

  void prepare() const { folder_.prepare(); }
  void warm_up();
  void start();
  /// Writes its trace, and copies the events into `events`.
  void stop(const Clock& clock, const SharedClock& shared, TraceEvents& events, const ArtifactOffer& offer);

 private:
  const OperatorProfilerSettings& settings_;
  bool has_gpu_;
  TraceFolder folder_;
  bool is_warm_ = false;
  bool is_on_ = false;
};

}  // namespace trainctl
