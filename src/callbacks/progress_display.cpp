#include "callbacks/progress_display.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "core/hooks.h"
#include "core/state.h"
#include "metrics/metric.h"

namespace trainctl {
namespace {

/// A line has no room for all the metrics of several heads, so it shows each one's first.
bool is_shown(const State& state, const std::string& key) {
  const MetricList all = state.model.objective->metrics();
  const auto own =
      std::ranges::find_if(all, [&](const Metric* metric) { return key.ends_with(cat('/', metric->name)); });
  return own == all.end() || !(*own)->part || std::ranges::find(all, (*own)->part, &Metric::part) == own;
}

class ProgressDisplay final : public Callback {
 public:
  explicit ProgressDisplay(Stream stream) : stream_(stream), bar_(stream) {}

  void observe(Event event, const State& state, CallbackOutput& /*output*/) override {
    switch (event) {
      case Event::fit_start:
        since_start_.restart();
        start_progress_ = state.progress();
        start_sample_ = state.clock.sample;
        break;
      case Event::batch_end:
        if (bar_.is_due()) show_training(state);
        break;
      case Event::eval_batch_end:
        if (bar_.is_due()) show_evaluation(state);
        break;
      case Event::eval_end:
        print_summary(state);
        if (!std::exchange(has_shown_baseline_, true)) print_baseline(state);
        break;
      case Event::epoch_checkpoint:
      case Event::fit_end:
        if (state.losses.steps > shown_.steps) print_summary(state, false);
        if (event == Event::fit_end) bar_.clear();
        break;
      default: break;
    }
  }

 private:
  static std::string out_of(const State& state, Unit unit) {
    return state.max_duration.unit == unit ? cat('/', state.max_duration.count()) : "";
  }

  void show_training(const State& state) {
    const double seconds = since_start_.seconds();
    const double progress = std::min(state.progress(), 1.0);
    const double speed = static_cast<double>(state.clock.sample - start_sample_) / seconds;
    const double left = seconds * (1 - progress) / (progress - start_progress_);
    bar_.show(cat("epoch ", state.clock.epoch + 1, out_of(state, Unit::epoch)), progress,
              cat("loss ", significant(state.loss, 4), "  ", "lr ", significant(state.lr, 3), "  ",
                  speed < 10 ? fixed(speed, 2) : with_commas(std::llround(speed)), " samples/s  ", clock_text(left),
                  " left"));
  }

  void show_evaluation(const State& state) {
    const auto& [label, done, batches] = state.eval;
    bar_.show("evaluating " + label, static_cast<double>(done) / static_cast<double>(batches),
              cat(done, '/', batches, " batches"));
  }

  /// The loss is the mean over the steps since the last line.
  void print_summary(const State& state, bool with_evaluation = true) {
    std::string line = cat("epoch ", state.clock.epoch, out_of(state, Unit::epoch), "  batch ", state.clock.batch,
                           out_of(state, Unit::batch));
    if (const std::int64_t steps = state.losses.steps - shown_.steps; steps > 0) {
      line += "  loss " + significant((state.losses.sum - shown_.sum) / static_cast<double>(steps), 4);
    }
    constexpr std::string_view prefix = "metrics/";
    for (const auto& [name, value] : state.metrics) {
      if (!name.starts_with(with_evaluation ? prefix : "metrics/train/") || name.ends_with("/samples")) continue;
      if (!is_shown(state, name)) continue;
      line += cat("  ", name.substr(prefix.size()), ' ', fixed(value, 4));
    }
    print_line(stream_, line);
    shown_ = state.losses;
  }

  void print_baseline(const State& state) const {
    std::string line;
    for (const auto& [name, value] : state.metrics) {
      if (name.starts_with(baseline_prefix) && is_shown(state, name)) {
        line += cat("  ", name.substr(baseline_prefix.size()), ' ', fixed(value, 4));
      }
    }
    if (!line.empty()) print_line(stream_, "a constant guess" + line);
  }

  Stream stream_;
  ProgressLine bar_;
  Stopwatch since_start_;
  double start_progress_ = 0;
  std::int64_t start_sample_ = 0;
  LossTotal shown_;
  bool has_shown_baseline_ = false;
};

}  // namespace

std::unique_ptr<Callback> make_progress_display(Stream stream) { return std::make_unique<ProgressDisplay>(stream); }

}  // namespace trainctl
