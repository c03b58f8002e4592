#include <cmath>
#include <numbers>

#include "algorithms/algorithm_hparams.h"
#include "algorithms/batch_support.h"
#include "algorithms/kinds.h"
#include "algorithms/weight_average.h"
#include "base/log.h"

namespace trainctl {

enum class AnnealStrategy : std::uint8_t { linear, lin, cos, cosine };
template <>
inline constexpr std::array<std::string_view, 4> enum_names<AnnealStrategy> = {"linear", "lin", "cos", "cosine"};

namespace {

struct Swa final : AlgorithmHparams {
  static constexpr std::string_view key = "swa";
  static constexpr std::string_view summary =
      "Averages the weights over the late part of a run, and goes on from that average.";

  Time swa_start{0.7, Unit::duration};
  Time swa_end{0.97, Unit::duration};
  Time update_interval = 1_ep;
  bool schedule_swa_lr = false;
  AnnealStrategy anneal_strategy = AnnealStrategy::linear;
  std::int64_t anneal_steps = 10;
  std::optional<double> swa_lr;

  void describe(Fields& f) override {
    f("swa_start", swa_start, "When averaging starts, in dur or ep.");
    f("swa_end", swa_end, "When the average becomes the model. Batch norm needs some training after that.");
    f("update_interval", update_interval, "Time between the weights that are averaged, in ep or ba.");
    f("schedule_swa_lr", schedule_swa_lr, "While averaging, move the rate to swa_lr in place of the schedulers' rate.");
    f("anneal_strategy", anneal_strategy, "The shape of that move.");
    f("anneal_steps", anneal_steps, "How many updates it takes.", {.min = 1});
    f("swa_lr", swa_lr, "Default: the rate when averaging starts.", {.min = 0});
  }

  void resolve(Checker& check) override {
    for (const auto& [name, time] : {std::pair("swa_start", swa_start), {"swa_end", swa_end}}) {
      if (time.unit != Unit::epoch && (time.unit != Unit::duration || time.amount > 1)) {
        check.fail(name, "must be in ep, or at most 1dur; write it like 0.8dur");
      }
    }
    if (swa_start.unit == swa_end.unit && swa_start.amount >= swa_end.amount) {
      check.fail("swa_end", "is not after swa_start; raise it");
    }
    if ((update_interval.unit != Unit::batch && update_interval.unit != Unit::epoch) || update_interval.amount == 0) {
      check.fail("update_interval", "must be at least 1ba or 1ep; write one of them");
    }
    if (swa_lr && !schedule_swa_lr) check.fail("swa_lr", "needs schedule_swa_lr: true; add that, or remove this key");
  }

  std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const override;
};

class EqualAverage final : public WeightAverage {
 public:
  explicit EqualAverage(const Swa& settings) : WeightAverage(false), settings_(settings) {}

  void apply(Event event, State& state) override {
    const auto has_reached = [&](Time time) {
      return time.unit == Unit::epoch ? state.clock.has_reached(time) : state.elapsed_duration() >= time.amount;
    };
    if (is_finished_ && event == Event::batch_start && !has_reached(settings_.swa_end)) {
      log::info("swa: swa_end lies ahead again, so a new average is made");
      is_finished_ = false;
      updates_ = events_ = 0;
    }
    if (is_finished_) return;
    if (event == Event::batch_end) last_rate_ = state.lr;
    if (event == Event::batch_start && settings_.schedule_swa_lr && updates_ > 0) state.lr = annealed_rate();
    // A run in batches may end within an epoch.
    const bool is_last_chance =
        event == Event::batch_end && state.is_complete() && state.clock.sample_in_epoch < state.samples_per_epoch;
    if (!is_last_chance &&
        event != (settings_.update_interval.unit == Unit::epoch ? Event::epoch_end : Event::batch_end)) {
      return;
    }
    if (!has_reached(settings_.swa_start)) return;
    if (events_++ % settings_.update_interval.count() == 0) {
      if (updates_ == 0) first_rate_ = last_rate_;
      update(state, 1 / static_cast<double>(updates_ + 1));
    }
    is_finished_ = has_reached(settings_.swa_end);
    if (is_finished_) copy_to_model(state);
  }

  Numbers save() const override {
    return {{"updates", updates_},
            {"events", events_},
            {"finished", is_finished_ ? 1 : 0},
            {"first_rate", first_rate_},
            {"last_rate", last_rate_}};
  }

  void load(const Numbers& saved) override {
    updates_ = static_cast<std::int64_t>(saved.at("updates"));
    events_ = static_cast<std::int64_t>(saved.at("events"));
    is_finished_ = saved.at("finished") != 0;
    first_rate_ = saved.at("first_rate");
    last_rate_ = saved.at("last_rate");
  }

 private:
  double annealed_rate() const {
    const double done = std::min(1.0, static_cast<double>(updates_) / static_cast<double>(settings_.anneal_steps));
    const bool is_linear = settings_.anneal_strategy <= AnnealStrategy::lin;
    return std::lerp(first_rate_, settings_.swa_lr.value_or(first_rate_),
                     is_linear ? done : (1 - std::cos(std::numbers::pi * done)) / 2);
  }

  const Swa& settings_;
  std::int64_t events_ = 0;
  bool is_finished_ = false;
  double first_rate_ = 0;
  double last_rate_ = 0;  ///< The loop's own is not known after a resume at the end of an epoch.
};

std::unique_ptr<Algorithm> Swa::build(const AlgorithmSite& site) const {
  if (update_interval.unit == Unit::epoch) warn_if_no_epoch_ends(site, key);
  const Time run = site.state.max_duration;
  const double epochs = run.amount / static_cast<double>(run.unit == Unit::batch ? site.batches_per_epoch : 1);
  if ((run.unit == Unit::epoch || run.unit == Unit::batch) && swa_end.unit == Unit::epoch && swa_end.amount > epochs) {
    log::warning("swa: the run ends before swa_end, so the average never becomes the model; end it earlier");
  }
  const auto is_batch_norm = [](const StoreEntry& entry) { return entry.name.ends_with("running_mean"); };
  const bool ends_in_last_epoch =
      run.unit == Unit::epoch && swa_end.amount * (swa_end.unit == Unit::epoch ? 1 : run.amount) > run.amount - 1;
  if ((ends_in_last_epoch || swa_end == 1_dur) &&
      std::ranges::any_of(gather_tensors(*site.state.model.root), is_batch_norm)) {
    throw BadKey("swa_end",
                 "no training follows it, so batch norm's statistics would not suit the averaged weights; "
                 "set it at least one epoch before the end");
  }
  return std::make_unique<EqualAverage>(*this);
}

}  // namespace

Kind algorithms::swa() { return kind<Swa>(); }

}  // namespace trainctl
