#include "train/loop.h"

#include <algorithm>
#include <cmath>

#include "distributed/config.h"

namespace trainctl {
namespace {

bool is_multiple(std::int64_t count, std::int64_t interval) { return interval > 0 && count % interval == 0; }

}  // namespace

Loop::Loop(Assembly& assembly, const TrainerHparams& hparams, Position& position, LoopControls controls)
    : run_(assembly),
      state_(assembly.state),
      loader_(assembly.loader.value()),
      schedule_(assembly.schedule.value()),
      hparams_(hparams),
      position_(position),
      controls_(std::move(controls)) {}

void Loop::run() {
  fire(Event::fit_start);
  while (advance()) {
  }
  fire(Event::fit_end);
}

/// Does the next piece of work. False when there is none, or when it was interrupted.
bool Loop::advance() {
  Clock& clock = state_.clock;
  Phase& phase = position_.phase;
  switch (phase) {
    case Phase::step:
      if (is_ending()) {
        phase = Phase::closing;
      } else if (!loader_.has_batch_at(clock.sample_in_epoch)) {
        phase = Phase::epoch_end;  // A loaded state lies beyond the end of this recipe's epoch.
      } else if (must_stop()) {
        return false;
      } else {
        train_batch();
        phase = Phase::after_step;
      }
      return true;

    case Phase::after_step:
      if (!evaluate_if(is_multiple(clock.batch, hparams_.validate_every_n_batches), LogLevel::batch)) return false;
      reach(Event::batch_checkpoint, loader_.has_batch_at(clock.sample_in_epoch) ? Phase::step : Phase::epoch_end);
      return true;

    case Phase::epoch_end:
      clock.finish_epoch();
      position_.training_sums.clear();
      phase = Phase::after_epoch;
      fire(Event::epoch_end);
      run_.hooks.publish(LogLevel::epoch, clock);
      return true;

    case Phase::after_epoch:
      if (!evaluate_if(is_multiple(clock.epoch, hparams_.validate_every_n_epochs), LogLevel::epoch)) return false;
      reach(Event::epoch_checkpoint, Phase::step);
      return true;

    case Phase::closing:
      if (!evaluate_if(position_.evaluated_batch != clock.batch, LogLevel::fit)) return false;
      heed_callbacks();
      phase = state_.is_complete() ? Phase::finished : Phase::step;
      if (position_.is_stopping_early) phase = Phase::stopped_early;
      return false;

    case Phase::finished:
    case Phase::stopped_early: break;
  }
  return false;
}

void Loop::train_batch() {
  Clock& clock = state_.clock;
  state_.batch = loader_.fetch(clock.epoch, clock.sample_in_epoch);
  const std::int64_t samples =
      state_.batch.samples_of_all_ranks;  // Algorithms may change the batch, but not the clock.
  const std::int64_t tokens = state_.batch.tokens_of_all_ranks;
  is_between_steps_ = false;

  if (clock.batch_in_epoch == 0) fire(Event::epoch_start);
  if (hparams_.compute_training_metrics) {
    measure_training_batch(state_, run_.hooks, *run_.strategy, position_.training_sums);
  }
  if (clock.batch == 0) state_.notes = state_.model.surgery;
  fire(Event::after_dataloader);
  state_.lr = schedule_.rate(clock);
  fire(Event::batch_start);
  state_.optimizer->step(state_.lr, [this] { return compute_gradients(); });
  run_.strategy->finish_step(state_);
  clock.finish_batch(samples, tokens);

  state_.metrics["loss/train"] = state_.loss;
  Metrics& record = run_.hooks.outlet().record;
  record.insert(record.begin(), {{"loss/train", state_.loss}, {"lr", state_.lr}});
  fire(Event::batch_end);
  run_.hooks.publish(LogLevel::batch, clock);
  is_between_steps_ = has_progressed_ = true;
}

/// Returns the factor that clips them.
double Loop::compute_gradients() {
  fire(Event::before_train_batch);
  for (const StoreEntry& entry : state_.tensors) entry.tensor.mutable_grad().reset();
  state_.loss = run_.strategy->accumulate(state_, run_.hooks);

  const double norm = state_.grad_norm = run_.strategy->gradient_norm(state_);
  if (!std::isfinite(state_.loss) || !std::isfinite(norm)) {
    throw Error(ExitCode::diverged, "step ", state_.clock.batch + 1, ": the ",
                std::isfinite(state_.loss) ? "gradient" : "loss",
                " is not finite; lower optimizer.lr, add a warm-up, or set grad_clip_norm");
  }
  state_.grad_scale = hparams_.grad_clip_norm ? std::min(1.0, *hparams_.grad_clip_norm / (norm + 1e-6)) : 1;
  fire(Event::after_train_batch);
  return state_.grad_scale;
}

bool Loop::evaluate_if(bool is_due, LogLevel level) {
  if (!is_due || run_.evaluators.empty()) return true;
  if (!evaluate(state_, run_.hooks, *run_.strategy, run_.evaluators, level, [this] { return wants_to_stop(); })) {
    return false;
  }
  position_.evaluated_batch = state_.clock.batch;
  has_progressed_ = true;

  return true;
}

void Loop::reach(Event checkpoint_event, Phase next) {
  position_.phase = next;
  heed_callbacks();
  fire(checkpoint_event);
  // The last step is saved once, when the run closes.
  const bool ends_last_epoch = next == Phase::epoch_end && state_.progress() >= 1;
  if (!is_ending() && !ends_last_epoch) controls_.offer_checkpoint(checkpoint_event);
}

void Loop::heed_callbacks() {
  const std::string reason = std::exchange(run_.hooks.outlet().stop_reason, {});
  if (reason.empty() || state_.is_complete() || std::exchange(position_.is_stopping_early, true)) return;
  log::info("stopping early: ", reason);
}

/// Ranks learn of each other's wishes during a step, at no cost, and so stop one step later than a process on its own.
bool Loop::must_stop() {
  if (!dist::is_distributed()) return wants_to_stop();
  state_.wishes.stop = controls_.is_interrupted() || controls_.is_out_of_time();
  return state_.agreed.stop;
}

bool Loop::is_ending() const {
  return state_.is_complete() || position_.is_stopping_early ||
         (controls_.pause_at && state_.clock.has_reached(*controls_.pause_at));
}

}  // namespace trainctl
