#include "callbacks/speed_monitor.h"

#include <deque>

#include "base/stopwatch.h"
#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {
namespace {

class Speedometer final : public Callback {
 public:
  explicit Speedometer(std::int64_t window) : window_(window) {}

  void observe(Event event, const State& state, Outlet& outlet) override {
    if (event == Event::fit_start || event == Event::eval_end) lap_.restart();
    if (event == Event::batch_end) {
      const double seconds = lap_.seconds();
      lap_.restart();
      total_seconds_ += seconds;
      epoch_seconds_ += seconds;
      epoch_samples_ = static_cast<double>(state.clock.sample_in_epoch);
      marks_.push_back({total_seconds_, static_cast<double>(state.clock.sample)});
      if (std::ssize(marks_) <= window_) return;
      outlet.record.emplace_back("throughput/step", (marks_.back().samples - marks_.front().samples) /
                                                        (marks_.back().seconds - marks_.front().seconds));
      marks_.pop_front();
    }
    if (event == Event::epoch_end) {
      outlet.record.emplace_back("throughput/epoch", epoch_samples_ / std::exchange(epoch_seconds_, 0));
      outlet.record.emplace_back("wall_clock_train", total_seconds_);
    }
  }

  Numbers save() const override {
    return {{"total_seconds", total_seconds_}, {"epoch_seconds", epoch_seconds_}, {"epoch_samples", epoch_samples_}};
  }

  void load(const Numbers& saved) override {
    total_seconds_ = saved.at("total_seconds");
    epoch_seconds_ = saved.at("epoch_seconds");
    epoch_samples_ = saved.at("epoch_samples");
  }

 private:
  struct Mark {
    double seconds;
    double samples;
  };

  std::int64_t window_;
  Stopwatch lap_;
  std::deque<Mark> marks_;
  double total_seconds_ = 0;
  double epoch_seconds_ = 0;
  double epoch_samples_ = 0;
};

}  // namespace

std::unique_ptr<Callback> SpeedMonitor::build(const std::vector<std::string>& /*metrics*/) const {
  return std::make_unique<Speedometer>(window_size);
}

}  // namespace trainctl
