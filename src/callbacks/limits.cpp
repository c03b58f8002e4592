#include "callbacks/callback_hparams.h"
#include "callbacks/kinds.h"
#include "core/direction.h"
#include "core/hooks.h"
#include "core/state.h"
#include "metrics/registry.h"

namespace trainctl {
namespace {

class Limit final : public Callback {
 public:
  /// Gives the reason to stop, or nothing.
  using Check = std::function<std::string(const State&)>;

  Limit(Event event, Check check) : event_(event), check_(std::move(check)) {}

  void observe(Event event, const State& state, CallbackOutput& output) override {
    if (event == event_ && !state.is_pausing && output.stop_reason.empty()) output.stop_reason = check_(state);
  }

 private:
  Event event_;
  Check check_;
};

struct ThresholdStopper final : CallbackHparams {
  static constexpr std::string_view key = "threshold_stopper";
  static constexpr std::string_view summary = "Ends the run once a metric is good enough.";
  static constexpr const char* loss = "loss/train";

  std::string monitor;
  double threshold = 0;
  std::optional<Direction> mode;

  void describe_own(Fields& f) override {
    f.required("monitor", monitor, "An evaluation metric, such as Accuracy, or loss/train.");
    f.required("threshold", threshold, "The run stops when the metric reaches this.");
    f("mode", mode, "Which end of the metric is best. Default: min for losses and errors, otherwise max.");
  }
  void check_metrics(const std::vector<std::string>& metrics) const override {
    if (monitor != loss) find_metric(monitor, metrics);
  }
  bool may_stop_run() const override { return true; }
  std::optional<Goal> goal() const override {
    if (monitor == loss) return std::nullopt;
    return Goal{monitor, mode.value_or(usual_direction(monitor))};
  }

  std::unique_ptr<Callback> build(const CallbackSite& site) const override {
    const std::string metric = monitor == loss ? monitor : find_metric(monitor, site.metrics);
    const double sign = direction_of(metric, mode, "mode") == Direction::max ? 1 : -1;
    return std::make_unique<Limit>(monitor == loss ? Event::batch_end : Event::eval_end, [this, metric,
                                                                                          sign](const State& state) {
      const auto value = state.metrics.find(metric);
      const bool is_reached = value != state.metrics.end() && sign * value->second >= sign * threshold;
      return is_reached ? cat(metric, " is ", significant(value->second, 4), ", and the threshold is ", threshold) : "";
    });
  }
};

struct StepLimit final : CallbackHparams {
  static constexpr std::string_view key = "step_limit";
  static constexpr std::string_view summary = "Ends the run after some steps. Schedules still follow max_duration.";

  std::int64_t max_steps = 1;

  void describe_own(Fields& f) override {
    f.required("max_steps", max_steps, "Steps since the run began.", {.min = 1});
  }
  bool may_stop_run() const override { return true; }

  std::unique_ptr<Callback> build(const CallbackSite& /*site*/) const override {
    return std::make_unique<Limit>(Event::batch_end, [this](const State& state) {
      return state.clock.batch >= max_steps ? cat("max_steps is ", max_steps) : "";
    });
  }
};

}  // namespace

Kind callbacks::threshold_stopper() { return kind<ThresholdStopper>(); }
Kind callbacks::step_limit() { return kind<StepLimit>(); }

}  // namespace trainctl
