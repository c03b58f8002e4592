
#include <deque>

#include "base/stopwatch.h"
#include "callbacks/callback_hparams.h"
#include "callbacks/kinds.h"
#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {
namespace {

/// Sums over steps.
struct Effort {
  double seconds = 0;
  double waiting = 0;  ///< For data.
  double samples = 0;
  double tokens = 0;

  Effort operator+(const Effort& other) const {
    return {seconds + other.seconds, waiting + other.waiting, samples + other.samples, tokens + other.tokens};
  }
  Effort operator-(const Effort& other) const {
    return *this + Effort{-other.seconds, -other.waiting, -other.samples, -other.tokens};
  }

  void log_as(const std::string& name, Metrics& record) const {
    if (seconds <= 0) return;
    record.emplace_back(name, samples / seconds);
    if (tokens > 0) record.emplace_back(name + "_tokens", tokens / seconds);
    record.emplace_back(name + "_data_wait", waiting / seconds);
  }
};

class ThroughputMeter final : public Callback {
 public:
  ThroughputMeter(std::int64_t window, std::int64_t ignored_steps) : window_(window), ignored_steps_(ignored_steps) {}

  void observe(Event event, const State& state, CallbackOutput& output) override {
    if (event == Event::fit_start || event == Event::eval_end) lap_.restart();
    if (event == Event::before_dataloader) before_ = state.clock;
    if (event == Event::batch_end) {
      const Effort step = {lap_.seconds(), state.data_wait, static_cast<double>(state.clock.sample - before_.sample),
                           static_cast<double>(state.clock.token - before_.token)};
      lap_.restart();
      total_seconds_ += step.seconds;
      if (std::exchange(ignored_steps_, ignored_steps_ - 1) > 0) return;
      epoch_ = epoch_ + step;
      marks_.push_back(marks_.empty() ? step : marks_.back() + step);
      if (std::ssize(marks_) <= window_) return;
      (marks_.back() - marks_.front()).log_as("throughput/step", output.record);
      marks_.pop_front();
    }
    if (event == Event::epoch_end) {
      std::exchange(epoch_, {}).log_as("throughput/epoch", output.record);
      output.record.emplace_back("wall_clock_train", total_seconds_);
    }
  }

  Numbers save() const override {
    return {{"total_seconds", total_seconds_},
            {"epoch_seconds", epoch_.seconds},
            {"epoch_waiting", epoch_.waiting},
            {"epoch_samples", epoch_.samples},
            {"epoch_tokens", epoch_.tokens}};
  }

  void load(const Numbers& saved) override {
    Numbers all = saved;
    total_seconds_ = all["total_seconds"];
    epoch_ = {all["epoch_seconds"], all["epoch_waiting"], all["epoch_samples"], all["epoch_tokens"]};
  }

 private:
  std::int64_t window_;
  std::int64_t ignored_steps_;
  Stopwatch lap_;
  Clock before_;
  std::deque<Effort> marks_;
  Effort epoch_;
  double total_seconds_ = 0;
};

struct SpeedMonitor final : CallbackHparams {
  static constexpr std::string_view key = "speed_monitor";
  static constexpr std::string_view summary =
      "Logs samples and tokens a second, and the share of time spent waiting for data. Evaluation is left out.";

  std::int64_t window_size = 100;
  std::int64_t ignored_steps = 0;

  void describe_own(Fields& f) override {
    f("window_size", window_size, "Steps that throughput/step averages over.", {.min = 1});
    f("ignored_steps", ignored_steps, "Steps after each start that count only for wall_clock_train.", {.min = 0});
  }
  std::unique_ptr<Callback> build(const CallbackSite& /*site*/) const override {
    return std::make_unique<ThroughputMeter>(window_size, ignored_steps);
  }
};

}  // namespace

Kind callbacks::speed_monitor() { return kind<SpeedMonitor>(); }

}  // namespace trainctl
