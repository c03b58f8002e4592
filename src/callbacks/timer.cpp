#include "base/log.h"
#include "base/stopwatch.h"
#include "callbacks/callback_hparams.h"
#include "callbacks/kinds.h"
#include "core/device.h"
#include "core/hooks.h"
#include "core/state.h"
#include "distributed/launch/config.h"

namespace trainctl {
namespace {

struct TimerSettings final : CallbackHparams {
  static constexpr std::string_view key = "timer";
  static constexpr std::string_view summary =
      "Times epochs, evaluations and their steps, and prints and logs that after each.";

  std::int64_t interval = 1;
  bool log_eval = true;
  std::int64_t ignore_num_train_steps = 0;

  void describe_own(Fields& f) override {
    f("interval", interval, "Epochs between reports.", {.min = 1});
    f("log_eval", log_eval, "Also report on evaluations.");
    f("ignore_num_train_steps", ignore_num_train_steps, "Steps after each start that the mean leaves out.", {.min = 0});
  }
  bool watches_evaluation() const override { return log_eval; }
  std::unique_ptr<Callback> build(const CallbackSite& site) const override;
};

/// One of ColossalAI's stopwatches.
struct Laps {
  std::string name;
  Stopwatch running;
  double last = 0;
  double sum = 0;
  std::int64_t count = 0;

  void add(double seconds, bool counts = true) {
    last = seconds;
    sum += counts ? seconds : 0;
    count += counts ? 1 : 0;
  }
  double mean() const { return count > 0 ? sum / static_cast<double>(count) : last; }
  std::string text() const {
    return cat(name, ": last = ", significant(last, 5), " s, mean = ", significant(mean(), 5), " s");
  }
};

class Timer final : public Callback {
 public:
  explicit Timer(const TimerSettings& settings)
      : settings_(settings), steps_to_ignore_(settings.ignore_num_train_steps) {}

  void observe(Event event, const State& state, CallbackOutput& output) override {
    const auto seconds_of = [&](const Laps& laps) {
      wait_for_device(state.model.device);
      return laps.running.seconds();
    };
    const bool is_due = state.clock.epoch % settings_.interval == 0;
    switch (event) {
      case Event::before_dataloader:
        wait_for_device(state.model.device);
        train_step_.running.restart();
        break;
      case Event::batch_end:
        train_step_.add(seconds_of(train_step_), steps_to_ignore_-- <= 0);
        epoch_seconds_ += train_step_.last;
        ++epoch_steps_;
        break;
      case Event::epoch_end:
        train_epoch_.add(std::exchange(epoch_seconds_, 0));
        if (is_due) report("Train", state, train_epoch_, train_step_, epoch_steps_, output);
        epoch_steps_ = 0;
        break;
      case Event::eval_start:
        test_epoch_.running.restart();
        test_step_ = {test_step_.name};
        break;
      case Event::eval_batch_end:
        test_step_.add(seconds_of(test_step_));
        test_step_.running.restart();
        break;
      case Event::eval_end:
        test_epoch_.add(seconds_of(test_epoch_));
        if (is_due && settings_.log_eval) report("Test", state, test_epoch_, test_step_, test_step_.count, output);
        break;
      default: break;
    }
  }

  Numbers save() const override { return {{"epoch_seconds", epoch_seconds_}, {"epoch_steps", epoch_steps_}}; }
  void load(const Numbers& saved) override {
    epoch_seconds_ = saved.at("epoch_seconds");
    epoch_steps_ = static_cast<std::int64_t>(saved.at("epoch_steps"));
  }

 private:
  static void report(std::string_view mode, const State& state, const Laps& whole, const Laps& step, std::int64_t steps,
                     CallbackOutput& output) {
    output.record.insert(output.record.end(), {{"time/" + whole.name, whole.last}, {"time/" + step.name, step.mean()}});
    if (dist::is_rank0()) {
      log::info("[Epoch ", state.clock.epoch, " / ", mode, "]: ", whole.text(), " | ", step.text(), " | ",
                counted(steps, "step"));
    }
  }

  const TimerSettings& settings_;
  std::int64_t steps_to_ignore_;
  double epoch_seconds_ = 0;
  std::int64_t epoch_steps_ = 0;
  Laps train_epoch_{"Train-epoch"};
  Laps train_step_{"Train-step"};
  Laps test_epoch_{"Test-epoch"};
  Laps test_step_{"Test-step"};
};

std::unique_ptr<Callback> TimerSettings::build(const CallbackSite& /*site*/) const {
  return std::make_unique<Timer>(*this);
}

}  // namespace

Kind callbacks::timer() { return kind<TimerSettings>(); }

}  // namespace trainctl
