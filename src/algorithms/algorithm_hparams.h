#pragma once

#include <functional>

#include "base/random.h"
#include "config/checker.h"
#include "config/fields.h"
#include "core/model_needs.h"

namespace trainctl {

class Algorithm;
struct Batch;
struct Model;
struct State;

/// What an algorithm is told about the run that it joins.
struct AlgorithmSite {
  const State& state;  ///< It has the model, and the run's length.
  const DataInfo& data;
  std::function<Batch()> sample_batch;
  RandomKey key;  ///< Its own.
  std::int64_t batches_per_epoch = 1;
  std::vector<std::string> earlier;  ///< The keys of the algorithms before it.
  bool is_pipelined = false;
  bool shards_gradients = false;
  std::int64_t microbatches = 1;
  /// Of an input, once the loader and the earlier algorithms have shrunk it. One that shrinks it further says so here.
  mutable std::vector<std::int64_t> least_shape;
};

/// Changes training samples in the loader's threads. Sample i draws from `key.with(indices[i])`.
using SampleTransform = std::function<void(Batch& batch, std::span<const std::int64_t> indices, RandomKey key)>;

/// An algorithm acts in any of three places: on the model as it is built, on samples as they are loaded, and at the
/// loop's events. Each function throws BadKey, with a path inside the algorithm, if it cannot work with what it is
/// given.
struct AlgorithmHparams : Hparams {
  static const Registry& registry();

  void describe(Fields& /*f*/) override {}

  /// Surgery. It also runs when a checkpoint's model is built again, before the weights are loaded.
  virtual void rewrite(Model& /*model*/, RandomKey /*key*/) const {}
  /// Whether `rewrite` changes what the model computes, so that the algorithm cannot be changed in mid-run.
  virtual bool changes_model() const { return false; }
  virtual void adjust(ModelNeeds& /*needs*/) const {}

  /// Null for none.
  virtual SampleTransform sample_transform(const DataInfo& /*data*/) const { return nullptr; }
  virtual std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const;

  /// Whether it moves to the front of the list.
  virtual bool goes_first() const { return false; }
  /// Whether some trained parameter may get no gradient in a step.
  virtual bool leaves_parameters_unused() const { return false; }
  /// Why it cannot work with `sync_batch_norm`, and the remedy. Empty if it can.
  virtual std::string_view conflict_with_synced_norms() const { return ""; }
  virtual std::optional<double> schedule_ratio() const { return std::nullopt; }
};

/// The entries in the order that they act.
std::vector<Selection::Entry> in_acting_order(const Choices<AlgorithmHparams>& algorithms);

/// Whether the algorithm that a recipe's entry names changes what the model computes.
bool changes_model(const std::string& entry);

inline const AlgorithmHparams& algorithm_of(const Selection::Entry& entry) {
  return static_cast<const AlgorithmHparams&>(*entry.hparams);
}

}  // namespace trainctl
