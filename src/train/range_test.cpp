#include "train/range_test.h"

#include <algorithm>
#include <cmath>

#include "base/json_text.h"
#include "base/line_chart.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/terminal.h"
#include "train/assembly/assemble_device.h"
#include "train/loop.h"
#include "train/memory/memory_plan.h"
#include "train/run/restore.h"

namespace trainctl {
namespace {

/// From 1e-7 to 100.
struct RisingRate final : Scheduler {
  static constexpr std::int64_t first_power = -7;
  static constexpr std::int64_t steps_a_power = 12;
  static constexpr std::int64_t steps = (9 * steps_a_power) + 1;

  std::int64_t first_batch = 0;

  void describe(Fields& /*f*/) override {}
  double multiplier(const Moment& now) const override {
    return std::pow(10.0, first_power + (static_cast<double>(now.clock.batch - first_batch) / steps_a_power));
  }
};

class CurveRecorder final : public Logger {
 public:
  explicit CurveRecorder(bool shows_progress) : shows_progress_(shows_progress) {}

  void log(LogLevel /*level*/, const Clock& /*clock*/, const Metrics& metrics) override {
    if (!is_of_a_step(metrics) || curve.has_blown_up()) return;
    const Numbers record(metrics.begin(), metrics.end());
    const double loss = record.at("loss/train");
    const double rate = record.at("lr");
    // Under fp16 the loop goes on after such a step.
    curve.has_diverged = !std::isfinite(loss);
    if (curve.has_diverged) return;
    curve.rates.push_back(rate);
    curve.losses.push_back(loss);
    if (shows_progress_ && progress.is_due()) {
      progress.show("range test", static_cast<double>(curve.rates.size()) / RisingRate::steps,
                    cat("loss ", significant(loss, 4), "  lr ", significant(rate, 3)));
    }
  }

  LrCurve curve;
  ProgressLine progress{Stream::err};

 private:
  bool shows_progress_;
};

/// Takes out what writes, what could stop the test or set its rate, and what holds only for several ranks.
void strip_for_range_test(TrainerHparams& hparams) {
  hparams.console.progress_bar = false;
  hparams.console.log_to_console = false;
  hparams.loggers.entries.clear();
  hparams.callbacks.entries.clear();
  std::erase_if(hparams.algorithms.entries,
                [](const Selection::Entry& entry) { return split(entry.name, "+")[0] == "swa"; });
  if (hparams.parallel.deepspeed) hparams.parallel.deepspeed->train_micro_batch_size_per_gpu.reset();
}

LrCurve train_at_rising_rate(Assembly& run, const TrainerHparams& hparams, bool shows_progress) {
  State& state = run.state;
  RisingRate rising;
  rising.first_batch = state.clock.batch;
  run.schedule = Schedule{.base_rate = 1, .schedulers = {&rising}, .timeline = run.schedule.value().timeline};
  // The run never ends, and algorithms that go by its progress stay as they are at its start.
  state.max_duration = {.amount = 1e15, .unit = Unit::batch};
  const auto recorder = std::make_shared<CurveRecorder>(shows_progress);
  run.hooks.add(recorder);

  const auto is_over = [&] {
    return state.clock.batch - rising.first_batch >= RisingRate::steps || recorder->curve.has_blown_up() ||
           !stop_signal().empty();
  };
  Position position;
  try {
    Loop(run, hparams, position, {.is_interrupted = is_over}).run();
  } catch (const Error& error) {
    if (error.code() != ExitCode::diverged) throw;
    recorder->curve.has_diverged = true;
  }
  recorder->progress.clear();
  run.schedule.reset();
  return recorder->curve;
}

LrCurve measure_curve(const Recipe& recipe, bool shows_progress) {
  std::optional<CheckpointFile> loaded;
  if (recipe->load.path) loaded = fetch_load_path(recipe, fs::temp_directory_path());
  const Inheritance from = loaded ? Inheritance{&loaded->checkpoint, loaded->path} : Inheritance();
  resolve_seed(recipe, from.checkpoint);
  const RunData data = open_run_data(recipe, from);
  if (loaded) prepare_start(*loaded, data, recipe);
  Assembly run = assemble_for_training(recipe, data, from);
  run.evaluators.clear();
  complete(run, recipe);
  if (loaded) start_from(*loaded, run, recipe);
  loaded.reset();
  const MemoryPlan plan = plan_memory(run, recipe);
  require_room(plan, run, recipe);
  split_as_planned(plan, run.state);
  move_to_device(run, recipe.hparams());
  log::info("range test of ", recipe->optimizer.key(), ": up to ", RisingRate::steps, " batches of ",
            with_commas(recipe->train_batch_size), ", seed ", recipe->seed.value_or(0));
  return train_at_rising_rate(run, recipe.hparams(), shows_progress);
}

RangeTestResult judge_curve(const LrCurve& curve) {
  if (curve.rates.size() < 2) {
    throw Error(
        ExitCode::diverged,
        "--find-lr: the loss or its gradient is not finite even at a rate of 1e-7; check the scale of the data");
  }
  RangeTestResult result{.curve = curve};
  const std::string range =
      cat("between the rates ", significant(curve.rates.front(), 2), " and ", significant(curve.rates.back(), 2));
  const LrCurve::Verdict verdict = curve.verdict();
  if (verdict.shape == LrCurve::Shape::valley) {
    result.suggested_lr = std::stod(significant(verdict.suggested_lr, 2));
  } else if (verdict.shape == LrCurve::Shape::never_falls) {
    result.reason =
        cat("the loss never falls by more than its noise ", range,
            "; raise train_batch_size, and check that the model has something left to learn from this data");
  } else {
    result.reason = cat("the loss falls, but never rises again ", range,
                        ", so the test shows no highest rate; compare some with trainctl sweep");
  }
  return result;
}

void draw_range_test(const RangeTestResult& result) {
  LineChart chart{.x_label = "learning rate",
                  .y_label = "smoothed loss",
                  .y_limit = result.curve.ceiling(),
                  .marked_x = result.suggested_lr};
  if (result.suggested_lr) chart.mark_label = significant(*result.suggested_lr, 2);
  const std::vector<double> smoothed = result.curve.smoothed();
  for (std::size_t i = 0; i < smoothed.size(); ++i) chart.points.push_back({result.curve.rates[i], smoothed[i]});
  // The valley is to fill the chart, however shallow it is.
  const double depth = smoothed.front() - std::ranges::min(smoothed);
  if (result.suggested_lr && depth > 0) chart.y_limit = smoothed.front() + (depth / 2);
  print_line(Stream::err, chart.to_text(ChartStyle::of_stderr()));
}

void advise_rate(double rate, const TrainerHparams& hparams) {
  log::info("suggested: optimizer.", hparams.optimizer.key(), ".lr=", significant(rate, 2));
  const auto has_own_rate = [](const ParamGroup* group) { return group->lr || group->optimizer; };
  if (std::ranges::any_of(hparams.param_groups.all(), has_own_rate)) {
    log::info("the rates in param_groups rose in proportion, so multiply them by ",
              significant(rate / hparams.optimizer->lr, 3));
  }
}

}  // namespace

std::string RangeTestResult::to_json() const {
  OrderedJson json = {{"status", suggested_lr ? "finished" : "inconclusive"}};
  if (is_interrupted) json["status"] = "interrupted";
  json["suggested_lr"] = suggested_lr ? OrderedJson(*suggested_lr) : OrderedJson();
  if (!reason.empty()) json["reason"] = reason;
  json["points"] = OrderedJson::array();
  const std::vector<double> smoothed = curve.smoothed();
  for (std::size_t i = 0; i < smoothed.size(); ++i) {
    json["points"].push_back(
        json_object({{"lr", curve.rates[i]}, {"loss", curve.losses[i]}, {"smoothed_loss", smoothed[i]}}));
  }
  return json_line(json);
}

RangeTestResult range_test(const Recipe& recipe, Ranks ranks) {
  prepare_device(recipe.hparams());
  recipe.within("", [&] { recipe->parallel.require_fit(ranks.in_all, recipe->step()); });
  if (recipe->optimizer->lr == 0) {
    throw recipe.error_at(cat("optimizer.", recipe->optimizer.key(), ".lr"),
                          "is 0, but --find-lr scales all rates in proportion to it; write any rate above 0");
  }
  const bool shows_progress = recipe->console.progress_bar;
  strip_for_range_test(recipe.hparams());
  const LrCurve curve = measure_curve(recipe, shows_progress);
  if (!stop_signal().empty()) {
    RangeTestResult stopped{.curve = curve, .reason = cat("stopped by ", stop_signal()), .is_interrupted = true};
    log::failure(stopped.reason, " after ", counted(std::ssize(curve.rates), "step"), " of the range test");
    return stopped;
  }

  RangeTestResult result = judge_curve(curve);
  draw_range_test(result);
  if (result.suggested_lr) {
    advise_rate(*result.suggested_lr, recipe.hparams());
  } else {
    log::warning("no rate is suggested: ", result.reason);
  }
  return result;
}

}  // namespace trainctl
