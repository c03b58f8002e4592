#pragma once

#include <functional>
#include <optional>

#include "train/assembly/assemble.h"
#include "train/position.h"
#include "train/step_accounts.h"

namespace trainctl {

/// What the loop leaves to its caller.
struct LoopControls {
  /// Asked before every step and every evaluation batch.
  std::function<bool()> is_interrupted = [] { return false; };
  /// The same, but only once a step or an evaluation is done, so that every start makes progress.
  std::function<bool()> is_out_of_time = [] { return false; };
  /// Called after each `batch_checkpoint` and `epoch_checkpoint` event, unless the run is about to end. It must call
  /// `before_saving` if it saves.
  std::function<void(Event, const std::function<void()>& before_saving)> offer_checkpoint =
      [](Event /*event*/, const auto& /*before_saving*/) {};
  /// Evaluate and return on reaching this count, though the run is not over.
  std::optional<Time> pause_at;
};

class Loop {
 public:
  Loop(Assembly& assembly, const TrainerHparams& hparams, Position& position, LoopControls controls);

  /// Returns when the run has ended, or is interrupted or paused. `position` says which, and where to go on.
  void run();
  /// False only if `run` threw in the middle of a step, when the state must not be saved.
  bool is_between_steps() const { return is_between_steps_; }
  /// Whether `run` returned because it reached `pause_at`.
  bool is_paused() const { return position_.phase == Phase::step && is_ending(); }

 private:
  bool advance();
  void fetch_batch();
  void train_batch();
  StepGate compute_gradients();
  void catch_up();
  bool evaluate_if(bool is_due, LogLevel level);
  void reach(Event checkpoint_event, Phase next);
  bool is_ending() const;
  bool wants_to_stop() const { return controls_.is_interrupted() || (has_progressed_ && controls_.is_out_of_time()); }
  bool must_stop();
  void apply_stop_request();
  void fire(Event event) { run_.hooks.fire(event, run_.state); }

  Assembly& run_;
  State& state_;
  Loader& loader_;
  const Schedule& schedule_;
  const TrainerHparams& hparams_;
  Position& position_;
  LoopControls controls_;
  StepAccounts accounts_;
  bool is_between_steps_ = true;
  bool has_progressed_ = false;
};

}  // namespace trainctl
