#pragma once

#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {

/// How a batch becomes gradients: in one process, or in several.
class Strategy {
 public:
  virtual ~Strategy() = default;

  /// Whether this rank's part of a checkpoint has the tensor, or its optimizer state, as far as the rank holds them.
  virtual bool saves(const StoreEntry& /*entry*/) const { return true; }
  virtual bool saves_state_of(const StoreEntry& /*parameter*/) const { return true; }
  /// Whether each rank writes a part of a checkpoint. Otherwise rank 0 writes it all.
  virtual bool is_sharded() const { return false; }

  /// Gives the factor for the loss. It is asked as late as can be, before a backward pass.
  using LossScale = std::function<double()>;

  /// Adds the gradient of the scaled mean loss over all ranks' batches to the parameters, and returns the loss itself.
  /// It also settles `state.agreed`.
  virtual Tensor accumulate(State& state, Hooks& hooks, const LossScale& scale) = 0;
  /// Of the whole model's gradient.
  virtual Tensor gradient_norm(const State& state) const = 0;
  /// Called after the optimizer's step, to bring the ranks back in step.
  virtual void finish_step(State& /*state*/) {}

  /// The outputs in evaluation mode, for `Model::score`. Empty on a rank that does not hold the model's end.
  virtual Tensors infer(const State& state, const Batch& batch) const {
    return state.model.forward_for_loss(batch, Mode::eval);
  }
  /// Whether running the model is a collective, so that a rank without samples must run it too.
  virtual bool infers_together() const { return false; }
};

}  // namespace trainctl
