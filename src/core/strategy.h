#pragma once

#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {

/// How a batch becomes gradients: in one process, or in several.
class Strategy {
 public:
  virtual ~Strategy() = default;

  /// Whether this rank updates the parameter, and keeps its optimizer state.
  virtual bool updates(const StoreEntry& /*parameter*/) const { return true; }
  /// Whether this rank's part of a checkpoint has the tensor, or its optimizer state.
  virtual bool saves(const StoreEntry& /*entry*/) const { return true; }
  virtual bool saves_state_of(const StoreEntry& /*parameter*/) const { return true; }
  /// Whether each rank writes a part of a checkpoint. Otherwise rank 0 writes it all.
  virtual bool is_sharded() const { return false; }

  /// Called once the weights are in place. It lets go of what other ranks hold.
  virtual void begin(State& /*state*/) {}

  /// Gives the factor for the loss. It is asked as late as can be, before a backward pass.
  using LossScale = std::function<double()>;

  /// Adds the gradient of the scaled mean loss over all ranks' batches to the parameters, and returns the loss itself.
  /// It also settles `state.agreed`.
  virtual Tensor accumulate(State& state, Hooks& hooks, const LossScale& scale) = 0;
  /// Of the whole model's gradient.
  virtual Tensor gradient_norm(const State& state) const = 0;
  /// Called after the optimizer's step, to bring the ranks back in step.
  virtual void finish_step(State& /*state*/) {}

  /// The outputs in evaluation mode. Empty on a rank that does not hold the model's end.
  virtual Tensors infer(const State& state, const Batch& batch) const { return state.model.forward(batch, Mode::eval); }
};

}  // namespace trainctl
