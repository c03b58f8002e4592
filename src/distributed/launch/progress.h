#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "distributed/launch/gpu_progress.h"
#include "distributed/launch/thread_usage.h"

namespace trainctl::dist {

// No time limit on a collective tells a stuck rank from one that downloads for an hour. What does is that a slow rank
// works: it computes, reads or writes. A run is stuck when some rank waits in a collective and no rank works.

/// Marks its scope as a wait for other ranks.
class InCollective {
 public:
  /// Whether the rank has work of its own meanwhile. If not, its processor time is spinning, as NCCL's calls do.
  enum class Overlap : std::uint8_t { none, with_work };

  explicit InCollective(const char* name, Overlap overlap = Overlap::none);
  InCollective(InCollective&&) = delete;
  ~InCollective();

 private:
  Overlap overlap_;
};

/// What a rank publishes with its heartbeat.
struct RankProgress {
  double idle_seconds = 0;
  GpuProgress gpu;
  std::string collective;  ///< The one that its host is in, if any.

  bool is_waiting() const { return gpu.is_stalled || !collective.empty(); }
  std::string to_text() const;
  static RankProgress from_text(const std::string& text);
};

/// Measures this rank's progress. It is to be asked several times a second.
class ProgressMeter {
 public:
  RankProgress measure();

 private:
  std::int64_t activity_ = 0;
  ThreadUsage threads_;
  Stopwatch since_sample_;
  Stopwatch since_work_;
};

/// The failure, if these ranks have been stuck for `timeout` seconds. It names those that the others wait for.
std::optional<Error> find_stuck_ranks(const std::vector<RankProgress>& ranks, double timeout);

}  // namespace trainctl::dist
