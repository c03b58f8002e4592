#include <algorithm>
#include <cmath>

#include "algorithms/algorithm_hparams.h"
#include "algorithms/batch_support.h"
#include "algorithms/kinds.h"
#include "algorithms/weight_average.h"

namespace trainctl {
namespace {

struct Ema final : AlgorithmHparams {
  static constexpr std::string_view key = "ema";
  static constexpr std::string_view summary =
      "Keeps a moving average of the weights, and evaluates and predicts with that.";

  Time half_life = 100_ba;
  std::optional<Time> update_interval;
  bool train_with_ema_weights = false;
  bool warmup = true;

  void describe(Fields& f) override {
    f("half_life", half_life, "After this long, weights count half as much in the average. In ba or ep.");
    f("update_interval", update_interval, "Time between updates, in the same unit. Default: 1.");
    f("train_with_ema_weights", train_with_ema_weights, "Copy the average into the model after each update.");
    f("warmup", warmup, "Follow the model closely at first, so that the untrained weights are soon forgotten.",
      {.since = 2});
  }

  void resolve(Checker& check) override {
    if ((half_life.unit != Unit::batch && half_life.unit != Unit::epoch) || half_life.amount == 0) {
      check.fail("half_life", "must be at least 1ba or 1ep; write it like 100ba");
    }
    if (update_interval && (update_interval->unit != half_life.unit || update_interval->amount == 0)) {
      check.fail("update_interval", "must be at least 1 in the unit of half_life; write it like 1",
                 unit_name(half_life.unit));
    }
  }

  std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const override;
};

class MovingAverage final : public WeightAverage {
 public:
  explicit MovingAverage(const Ema& settings) : WeightAverage(true), settings_(settings) {}

  void apply(Event event, State& state) override {
    const Unit unit = settings_.half_life.unit;
    const Time interval = settings_.update_interval.value_or(Time{1, unit});
    if (event == (unit == Unit::epoch ? Event::epoch_end : Event::batch_end) &&
        state.clock.in(unit) % interval.count() == 0) {
      update(state, std::max(1 - std::exp2(-interval.amount / settings_.half_life.amount), least_share()));
      if (settings_.train_with_ema_weights) copy_to_model(state);
    }
    if ((event == Event::eval_start || event == Event::eval_end) && updates_ > 0) swap_with_model(state);
  }

  Numbers save() const override { return {{"updates", updates_}, {"stands_for_model", 1}}; }
  void load(const Numbers& saved) override { updates_ = static_cast<std::int64_t>(saved.at("updates")); }

 private:
  /// The decay after n updates is at most (1 + n) / (10 + n), as in TensorFlow's ExponentialMovingAverage.
  double least_share() const { return settings_.warmup ? 9 / (10 + static_cast<double>(updates_)) : 0; }

  const Ema& settings_;
};

std::unique_ptr<Algorithm> Ema::build(const AlgorithmSite& site) const {
  if (half_life.unit == Unit::epoch) warn_if_no_epoch_ends(site, key);
  return std::make_unique<MovingAverage>(*this);
}

}  // namespace

Kind algorithms::ema() { return kind<Ema>(); }

}  // namespace trainctl
