#pragma once

#include <ATen/record_function.h>

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/clock.h"
#include "base/trace.h"
#include "profiler/time_breakdown.h"
#include "profiler/trace_events.h"

namespace trainctl {

/// The process's tracer for as long as it lives. It also opens a span for each of autograd's nodes, under the name of
/// the layer that made it.
class SpanRecorder final : public Tracer {
 public:
  /// What of the spans is also shown to LibTorch's profiler.
  enum class Mirror : std::uint8_t { nothing, kernels, kernels_and_layers };

  /// `synchronize` is called before the time is read, to wait for a device.
  SpanRecorder(const SharedClock& shared, const Clock& clock, std::function<void()> synchronize);
  SpanRecorder(SpanRecorder&&) = delete;
  ~SpanRecorder() override;

  std::int64_t open(Work work, std::string_view name, std::string_view detail) override;
  void close(std::int64_t span) override;
  /// Closes the innermost span of that name, if there is one.
  void close(std::string_view name);
  /// Counts the time since a span last opened or closed as one.
  void name_last_gap(Work work, std::string_view name);

  /// Spans go to `events` until `stop_writing`. Those that are open at either call are cut there.
  void start_writing(TraceEvents& events, Mirror mirror);
  void stop_writing();

  /// Forgets which layers made the last step's nodes.
  void start_step();
  TimeBreakdown& breakdown() { return breakdown_; }

 private:
  struct LayerName {
    std::string path;
    std::string kind;
  };
  struct Open {
    std::int64_t number = 0;
    Work work = Work::other;
    Work row = Work::other;
    std::string name;
    LayerName layer;
    std::unique_ptr<at::RecordFunction> mirror;
  };

  static std::unique_ptr<at::ObserverContext> enter_node(const at::RecordFunction& node);
  static void leave_node(const at::RecordFunction& node, at::ObserverContext* context);

  double advance();
  std::int64_t push(Work work, std::string name, LayerName layer, double time);
  void write(char phase, const Open& span, double time) const;
  void note_owner();

  const SharedClock& shared_;
  const Clock& clock_;
  std::function<void()> synchronize_;
  at::CallbackHandle handle_;

  // One stack serves all threads: on a GPU autograd has its own, but the loop's waits for it.
  std::recursive_mutex mutex_;
  std::vector<Open> stack_;
  std::int64_t count_ = 0;
  double last_time_;
  /// The layer that was running when a thread came to each of autograd's sequence numbers.
  std::map<std::pair<std::uint64_t, std::uint64_t>, LayerName> owners_;
  TimeBreakdown breakdown_;
  TraceEvents* events_ = nullptr;
  Mirror mirror_ = Mirror::nothing;
};

}  // namespace trainctl
