#pragma once

#include <map>
#include <set>

#include "nn/graph.h"
#include "parallel/parallel_settings.h"
#include "parallel/pipeline_order.h"
#include "parallel/replicated.h"
#include "parallel/stage_mailbox.h"

namespace trainctl {

/// Spreads a model over stages, which work on different microbatches at a time. Rank r is stage r mod stages of its
/// copy of the model. Part p of the model is chunk p / stages of stage p mod stages.
class Pipeline final : public Replicated {
 public:
  /// Takes the layers out of the model. `sample` shows what they cost. Throws BadKey if it cannot be cut.
  Pipeline(const ParallelSettings& settings, dist::Group copies, State& state, const Batch& sample);

  bool saves(const StoreEntry& entry) const override { return holds_first(entry) && Replicated::saves(entry); }
  bool saves_state_of(const StoreEntry& parameter) const override {
    return holds_first(parameter) && Replicated::saves_state_of(parameter);
  }
  bool is_sharded() const override { return true; }

  Tensor accumulate(State& state, Hooks& hooks, const LossScale& scale) override;
  Tensor gradient_norm(const State& state) const override { return norm_over_ranks(state); }
  Tensors infer(const State& state, const Batch& batch) const override;

 private:
  /// A microbatch in a chunk, between its two passes.
  struct InFlight {
    Microbatch microbatch;
    Tensors inputs;
    dist::Pending sent = [] {};
  };

  bool holds_first(const StoreEntry& entry) const { return *holders_.at(entry.name).begin() == stage_; }
  std::int64_t part_of(std::int64_t chunk) const { return (chunk * shape_.stages) + stage_; }
  std::int64_t last_part() const { return (shape_.stages * shape_.chunks) - 1; }

  Tensors run(const Model& model, std::int64_t chunk, const Tensors& inputs, const Context& context) const;
  InFlight forward(State& state, Hooks& hooks, const PipelineTask& task, const Batch& batch);
  dist::Pending backward(State& state, Hooks& hooks, const PipelineTask& task, InFlight flight, double weight);
  void sum_tied_gradients(const State& state) const;

  PipelineShape shape_;
  std::int64_t stage_;
  StageLink link_;
  StageMailbox mailbox_;
  std::vector<std::unique_ptr<Graph>> chunks_;
  std::map<std::string, std::set<std::int64_t>> holders_;  ///< The stages that use each tensor.
};

}  // namespace trainctl
