#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "core/metrics.h"

namespace trainctl {

/// Microseconds since 1970 on rank 0's machine, counted on by this one's steady clock.
class SharedClock {
 public:
  /// A collective.
  void align();
  double now() const;

 private:
  double offset_ = 0;
};

/// One rank's events in Chrome's trace format, from any thread.
class TraceEvents {
 public:
  explicit TraceEvents(const SharedClock& clock) : clock_(clock) {}

  /// The start or the end of a span.
  struct Edge {
    char phase = 'B';  ///< Or E.
    std::string name;
    std::string_view category;  ///< A literal.
    double time = 0;
    std::int64_t epoch = 0;
    std::int64_t batch = 0;
    std::string layer_kind;
  };

  /// It is written out later, so that this costs the span little.
  void add_edge(Edge edge);
  void add_counter(std::string_view name, const Numbers& values);
  void add_json(std::string_view event);
  /// Names this rank's process, and one of its tracks.
  void add_names(std::int64_t track, std::string_view track_name);

  /// All since the last call, with a comma and a newline between them.
  std::string take();

 private:
  const SharedClock& clock_;
  std::mutex mutex_;
  std::vector<Edge> edges_;
  std::vector<std::string> events_;
};

}  // namespace trainctl
