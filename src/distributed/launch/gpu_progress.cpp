#include "distributed/launch/gpu_progress.h"

#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "base/activity.h"
#include "base/log.h"
#include "base/stopwatch.h"

namespace trainctl::dist {

namespace {

c10::Event event_on_gpu_stream() {
  c10::Event event(c10::kCUDA);
  event.record(c10::impl::VirtualGuardImpl(c10::kCUDA).getStream({c10::kCUDA, 0}));
  return event;
}

/// No call to CUDA is made under the mutex, since any of them may block while the GPU hangs.
class GpuFollower {
 public:
  /// Never destroyed, as its thread outlives `main`.
  static GpuFollower& instance() {
    static auto* follower = new GpuFollower;
    return *follower;
  }

  void run() {
    for (;;) {
      const std::optional<c10::Event> mark = start_waiting();
      if (mark) {
        wait_for(*mark);
      } else {
        wait_for(event_on_gpu_stream());
      }
      stop_waiting(mark.has_value());
      if (!mark) std::this_thread::sleep_for(pause);
    }
  }

  void add(c10::Event mark) {
    const std::scoped_lock lock(mutex_);
    marks_.push_back(std::move(mark));
  }

  GpuProgress progress() {
    const std::scoped_lock lock(mutex_);
    return {.is_stalled = waiting_ && waiting_->seconds() > 1, .collectives = marks_reached_};
  }

 private:
  static constexpr std::chrono::milliseconds pause{100};

  static void wait_for(const c10::Event& event) {
    if (event.query()) return;
    while (!event.query()) std::this_thread::sleep_for(pause);
    note_activity();  // The GPU had work, and has done it.
  }

  std::optional<c10::Event> start_waiting() {
    const std::scoped_lock lock(mutex_);
    waiting_.emplace();
    if (marks_.empty()) return std::nullopt;
    c10::Event mark = std::move(marks_.front());
    marks_.pop_front();
    return mark;
  }

  void stop_waiting(bool was_mark) {
    const std::scoped_lock lock(mutex_);
    waiting_.reset();
    if (was_mark) ++marks_reached_;
  }

  std::mutex mutex_;
  std::deque<c10::Event> marks_;
  std::optional<Stopwatch> waiting_;
  std::int64_t marks_reached_ = 0;
};

}  // namespace

void follow_gpu() {
  std::thread([] {
    try {
      GpuFollower::instance().run();
    } catch (const std::exception& error) {
      log::debug(error.what());  // CUDA's errors last, so the main thread meets this one too, and reports it.
    }
  }).detach();
}

void mark_gpu_collective() { GpuFollower::instance().add(event_on_gpu_stream()); }

GpuProgress gpu_progress() { return GpuFollower::instance().progress(); }

}  // namespace trainctl::dist
