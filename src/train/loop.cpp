#include "train/loop.h"

#include <ATen/ops/scalar_tensor.h>

#include <algorithm>

#include "base/stopwatch.h"
#include "base/trace.h"
#include "distributed/comm/collectives.h"
#include "distributed/launch/config.h"
#include "parallel/microbatches.h"
#include "parallel/saved_buffers.h"

namespace trainctl {
namespace {

bool averages_weights(const Hooks& hooks) {
  return std::ranges::any_of(hooks.tensors(), [](const auto& algorithm) { return !algorithm.second.empty(); });
}

bool is_multiple(std::int64_t count, std::int64_t interval) { return interval > 0 && count % interval == 0; }

}  // namespace

Loop::Loop(Assembly& assembly, const TrainerHparams& hparams, Position& position, LoopControls controls)
    : run_(assembly),
      state_(assembly.state),
      loader_(assembly.loader.value()),
      schedule_(assembly.schedule.value()),
      hparams_(hparams),
      position_(position),
      controls_(std::move(controls)),
      accounts_(assembly.state, assembly.hooks) {}

void Loop::run() {
  fire(Event::fit_start);
  apply_stop_request();
  try {
    while (advance()) {
    }
  } catch (...) {
    // The last whole step keeps its record.
    if (is_between_steps_) {
      catch_up();
    } else {
      accounts_.catch_up();
    }
    throw;
  }
  catch_up();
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
      catch_up();
      clock.finish_epoch();
      position_.training_sums.clear();
      phase = Phase::after_epoch;
      fire(Event::epoch_end);
      run_.state.epoch_losses = {};
      if (averages_weights(run_.hooks)) position_.evaluated_batch = -1;  // The average may have moved.
      run_.hooks.publish(LogLevel::epoch, clock);
      return true;

    case Phase::after_epoch:
      if (!evaluate_if(is_multiple(clock.epoch, hparams_.validate_every_n_epochs), LogLevel::epoch)) return false;
      reach(Event::epoch_checkpoint, Phase::step);
      return true;

    case Phase::closing:
      state_.is_pausing = !state_.is_complete() && !position_.is_stopping_early;
      if (!evaluate_if(position_.evaluated_batch != clock.batch, LogLevel::fit)) return false;
      apply_stop_request();
      phase = state_.is_complete() ? Phase::finished : Phase::step;
      if (position_.is_stopping_early) phase = Phase::stopped_early;
      return false;

    case Phase::finished:
    case Phase::stopped_early: break;
  }
  return false;
}

void Loop::fetch_batch() {
  fire(Event::before_dataloader);
  const Span span(Work::data, "dataloader/train");
  const Stopwatch waiting;
  state_.batch = loader_.fetch(state_.clock.epoch, state_.clock.sample_in_epoch);
  upload_inputs(state_.batch, state_.model.device);
  state_.data_wait = waiting.seconds();
}

void Loop::train_batch() {
  Clock& clock = state_.clock;
  fetch_batch();
  // Algorithms may change the batch, but not the clock.
  const std::int64_t samples = state_.batch.samples_of_all_ranks;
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
  std::optional<SavedBuffers> buffers;
  if (state_.loss_scaler) buffers.emplace(state_.tensors);
  state_.optimizer->step(state_.lr, [this] { return compute_gradients(); });
  if (buffers) buffers->restore_if(accounts_.has_overflowed());
  run_.strategy->finish_step(state_);
  accounts_.close();
  clock.finish_batch(samples, tokens);

  if (state_.automatic_microbatches) state_.notes.emplace_back("trainer/grad_accum", *state_.automatic_microbatches);
  fire(Event::batch_end);
  accounts_.publish();
  is_between_steps_ = true;
  has_progressed_ = true;
}

StepGate Loop::compute_gradients() {
  fire(Event::before_train_batch);
  for (const StoreEntry& entry : state_.tensors) entry.tensor.mutable_grad().reset();
  const std::optional<LossScaler>& scaler = state_.loss_scaler;
  const Tensor loss = run_.strategy->accumulate(state_, run_.hooks, [&] {
    accounts_.catch_up();
    return scaler ? scaler->scale : 1;
  });
  if (scaler) scale_gradients(state_.tensors, 1 / scaler->scale);

  {
    const Span span(Work::optimizer, "optimizer/gradient_norm");
    state_.grad_norm = run_.strategy->gradient_norm(state_);
  }
  const Tensor norm = state_.grad_norm;
  // Ranks must agree on an overflow even in gradients that they do not share.
  accounts_.note_pass(loss, scaler && state_.keeps_gradients_local ? dist::all_reduce_sum_nograd(norm) : norm);
  if (const auto limit = hparams_.grad_clip_norm) {
    state_.grad_scale = at::scalar_tensor(*limit, at::kDouble).div(norm.add(1e-6)).clamp_max_(1);
  }
  fire(Event::after_train_batch);
  // sam goes by the norm of what other algorithms have left.
  if (state_.keeps_gradients_local) state_.grad_norm = run_.strategy->gradient_norm(state_);
  return {state_.grad_scale, scaler ? accounts_.has_overflowed() : Tensor()};
}

void Loop::catch_up() {
  is_between_steps_ = false;
  accounts_.catch_up();
  is_between_steps_ = true;
}

bool Loop::evaluate_if(bool is_due, LogLevel level) {
  if (!is_due || run_.evaluators.empty()) return true;
  catch_up();
  const auto is_interrupted = [this] { return wants_to_stop(); };
  if (!evaluate(state_, run_.hooks, *run_.strategy, run_.evaluators, level, is_interrupted)) return false;
  position_.evaluated_batch = state_.clock.batch;
  has_progressed_ = true;

  return true;
}

void Loop::reach(Event checkpoint_event, Phase next) {
  position_.phase = next;
  apply_stop_request();
  fire(checkpoint_event);
  // The last step is saved once, when the run closes.
  const bool ends_last_epoch = next == Phase::epoch_end && state_.progress() >= 1;
  if (!is_ending() && !ends_last_epoch) controls_.offer_checkpoint(checkpoint_event, [this] { catch_up(); });
}

void Loop::apply_stop_request() {
  const std::string reason = std::exchange(run_.hooks.output().stop_reason, {});
  if (reason.empty() || state_.is_complete() || position_.is_stopping_early) return;
  position_.is_stopping_early = true;
  log::info("stopping early: ", reason);
}

/// Ranks learn of each other's requests during a step, at no cost, and so stop one step later than a process on its
/// own.
bool Loop::must_stop() {
  if (!dist::is_distributed()) return wants_to_stop();
  state_.requests.stop = controls_.is_interrupted() || controls_.is_out_of_time();
  return state_.agreed.stop;
}

bool Loop::is_ending() const {
  return state_.is_complete() || position_.is_stopping_early ||
         (controls_.pause_at && state_.clock.has_reached(*controls_.pause_at));
}

}  // namespace trainctl
