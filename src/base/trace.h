#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

namespace trainctl {

/// What a span of time is spent on. The first ones are the rows of `fit --profile`.
enum class Work : std::uint8_t {
  data,
  forward,
  backward,
  optimizer,
  communication,
  checkpoints,
  evaluation,
  algorithms,
  logging,
  other,
  // These count for the row that they happen in.
  layer,
  gradient,
  kernel
};

class Tracer {
 public:
  virtual ~Tracer() = default;
  /// Returns a number for `close`.
  virtual std::int64_t open(Work work, std::string_view name, std::string_view detail) = 0;
  /// Also closes what was opened within that span and is still open.
  virtual void close(std::int64_t span) = 0;
};

/// Null unless the run is being profiled.
inline std::atomic<Tracer*> active_tracer = nullptr;

inline bool is_tracing() { return active_tracer.load(std::memory_order_relaxed) != nullptr; }

/// Marks its scope for the profiler. It is for work that the loop does or waits for, not for that of other threads.
class Span {
 public:
  Span(Work work, std::string_view name, std::string_view detail = {})
      : tracer_(active_tracer.load(std::memory_order_relaxed)),
        number_(tracer_ != nullptr ? tracer_->open(work, name, detail) : 0) {}
  Span(Span&&) = delete;
  ~Span() {
    if (tracer_ != nullptr) tracer_->close(number_);
  }

 private:
  Tracer* tracer_;
  std::int64_t number_;
};

}  // namespace trainctl
