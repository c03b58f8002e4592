#pragma once

#include <unordered_map>

#include "core/strategy.h"
#include "distributed/comm/group.h"

namespace trainctl {

/// What data parallelism and pipelines share: `copies` is the ranks that hold the same layers, and split the batch.
class Replicated : public Strategy {
 public:
  bool updates(const StoreEntry& parameter) const override;
  bool saves(const StoreEntry& /*entry*/) const override { return copies_.rank() == 0; }
  bool saves_state_of(const StoreEntry& parameter) const override {
    return owner_of(parameter.tensor) == copies_.rank();
  }
  bool is_sharded() const override { return !owners_.empty(); }
  void finish_step(State& state) override;

 protected:
  explicit Replicated(dist::Group copies) : copies_(copies) {}

  /// ZeRO: gives each parameter to one rank, so that all have about as many elements.
  void shard(const TensorStore& tensors);
  /// Rank 0 for what is not sharded.
  int owner_of(const Tensor& parameter) const;

  /// The loss, the targets and the ranks' requests are summed while backward runs. So backward has to weigh by the
  /// number of samples, which all know, and the gradients are corrected if that of the targets turns out another.
  class Totals {
   public:
    /// `counts` is whether this rank computes a loss.
    Totals(const State& state, bool counts);
    double weight() const { return 1 / assumed_targets_; }
    void add(const Tensor& summed_loss);
    void start_summing();
    /// Returns the mean loss.
    Tensor finish(State& state) const;

   private:
    double assumed_targets_;
    Tensor sums_;  ///< On the host.
    Tensor loss_;  ///< On the device.
    dist::Pending wait_;
  };

  /// Sums the gradients over the copies, once backward is over.
  void sum_gradients(const State& state) const;
  /// The norm of the gradients that each rank is the one to save the state of.
  Tensor norm_over_ranks(const State& state) const;

  dist::Group copies_;

 private:
  std::unordered_map<const void*, int> owners_;
};

}  // namespace trainctl
