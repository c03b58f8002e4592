#pragma once

#include "core/strategy.h"
#include "distributed/comm/group.h"

namespace trainctl {

/// ZeRO: gives `rank` of `ranks` its rows of each matrix. Vectors are small, and stay whole on every rank.
void shard_rows(TensorStore& tensors, std::int64_t stage, std::int64_t rank, std::int64_t ranks);

/// What data parallelism and pipelines share: `copies` is the ranks that hold the same layers, and split the batch.
class Replicated : public Strategy {
 public:
  bool saves(const StoreEntry& entry) const override { return entry.placement.is_sliced || copies_.rank() == 0; }
  bool saves_state_of(const StoreEntry& parameter) const override {
    return parameter.placement.shard.is_part() || copies_.rank() == 0;
  }
  void finish_step(State& state) override;

  const dist::Group& copies() const { return copies_; }

 protected:
  explicit Replicated(dist::Group copies) : copies_(copies) {}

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
  void sum_gradients(const TensorStore& tensors) const;
  /// The norm of the gradients that each rank is the one to save the state of.
  Tensor norm_over_ranks(const State& state) const;

  dist::Group copies_;
};

}  // namespace trainctl
