#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/clock.h"
#include "core/diagnostics.h"
#include "core/loss_scaler.h"
#include "core/model.h"
#include "core/optimizer.h"

namespace trainctl {

class Strategy;

/// The part of a batch that is going through the model.
struct Microbatch {
  Batch batch;
  Tensors outputs;
  Tensor summed_loss;
  std::int64_t index = 0;
};

/// Under a WholeBatchLoss: its gradient for the outputs of each microbatch, and this rank's share of it.
struct OutputGradients {
  std::vector<Tensor> by_microbatch;
  Tensor loss_a_sample;
};

/// How far the current evaluation has come.
struct EvalProgress {
  std::string label;
  std::int64_t batches_done = 0;
  std::int64_t batches = 0;
};

/// What ranks must do at the same step, though their signals and clocks differ.
struct StopSaveRequests {
  bool stop = false;
  bool save = false;
};

/// Of finite losses.
struct LossTotal {
  double sum = 0;
  std::int64_t steps = 0;
};

/// Everything that the loop and its hooks share.
struct State {
  Clock clock;
  Time max_duration;
  std::int64_t samples_per_epoch = 0;
  RandomKey key;
  /// Which share of each batch this rank takes, and of how many.
  std::int64_t data_rank = 0;
  std::int64_t data_ranks = 1;

  Model model;
  TensorStore tensors;
  std::unique_ptr<Optimizer> optimizer;
  const Strategy* strategy = nullptr;

  Batch batch;
  Microbatch microbatch;
  std::optional<OutputGradients> output_gradients;
  double data_wait = 0;  ///< Seconds that the step has waited for its batch.
  /// The mean over a step's targets. On a GPU it is that of the newest step that has been read, which may be the one
  /// before.
  double loss = 0;
  LossTotal losses;  ///< Since the process started.
  LossTotal epoch_losses;
  double lr = 0;
  /// Single numbers on the device: the gradients' norm, and the factor that clips them, which the optimizer applies.
  /// That is undefined for 1.
  Tensor grad_norm;
  Tensor grad_scale;
  bool fuses_norm = true;
  std::optional<LossScaler> loss_scaler;
  /// With `grad_accum: auto`, how many have been found to fit.
  std::optional<std::int64_t> automatic_microbatches;
  /// While it is set, the ranks that share a batch do not sum their gradients.
  bool keeps_gradients_local = false;
  /// What algorithms add to the record of the current step or epoch.
  Metrics notes;

  StopSaveRequests requests;  ///< This rank's, for the next step.
  StopSaveRequests agreed;    ///< Those that any rank had at the last step.
  EvalProgress eval;
  bool is_pausing = false;  ///< An unbroken run would not make this evaluation, so it must not stop the run.
  Numbers metrics;          ///< The newest value of the loss and of each metric.
  std::map<std::string, Diagnostics> diagnostics;  ///< Of the newest evaluation, by label.

  bool is_complete() const { return clock.has_reached(max_duration); }

  /// How much has been trained, counting part of an epoch as a fraction.
  double elapsed(Unit unit) const {
    if (unit == Unit::duration) return elapsed(max_duration.unit) / max_duration.amount;
    const double part =
        unit == Unit::epoch ? static_cast<double>(clock.sample_in_epoch) / static_cast<double>(samples_per_epoch) : 0;
    return static_cast<double>(clock.in(unit)) + part;
  }

  /// Composer's measure for algorithms. In a run of epochs it moves only at their ends.
  double elapsed_duration() const { return static_cast<double>(clock.in(max_duration.unit)) / max_duration.amount; }

  /// The share of the run that is done, from 0 to 1.
  double progress() const { return elapsed(Unit::duration); }
};

}  // namespace trainctl
