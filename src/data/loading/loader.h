#pragma once

#include <deque>
#include <future>
#include <memory>

#include "base/worker_pool.h"
#include "core/dataset.h"
#include "data/dataset_hparams.h"
#include "data/loading/loader_hparams.h"

namespace trainctl {

/// The part of each batch that a rank takes.
struct BatchShare {
  std::int64_t index = 0;
  std::int64_t count = 1;
};

struct Sampling {
  std::int64_t batch_size = 1;
  bool shuffle = false;
  bool drop_last = false;
  bool augment = false;
  std::optional<std::int64_t> max_batches;
  RandomKey key;
  BatchShare share;
  /// Applied to samples that are augmented, with the same indices and key.
  std::function<void(Batch&, std::span<const std::int64_t>, RandomKey)> transform;
  bool pins = false;             ///< For a GPU.
  bool buckets_lengths = false;  ///< Pad text to one of a few lengths, for a GPU.
};

/// Batches by position. A batch depends on the key, the epoch and the position alone, so resuming is a seek.
class Loader {
 public:
  Loader(DatasetPtr dataset, const Sampling& sampling, const LoaderHparams& settings);

  const Dataset& dataset() const { return *dataset_; }
  std::int64_t samples_per_epoch() const { return samples_per_epoch_; }
  std::int64_t batches_in(std::int64_t samples) const {
    return (samples + sampling_.batch_size - 1) / sampling_.batch_size;
  }
  std::int64_t batches_per_epoch() const { return batches_in(samples_per_epoch_); }
  /// Whether a batch starts after this many samples of an epoch.
  bool has_batch_at(std::int64_t sample) const;

  /// This rank's share of the batch that starts after `sample` samples of `epoch`. Workers go on to prepare those that
  /// follow it.
  Batch fetch(std::int64_t epoch, std::int64_t sample);

 private:
  struct Pending {
    std::int64_t sample;
    std::future<Batch> batch;
  };

  void start_epoch(std::int64_t epoch);
  std::packaged_task<Batch()> task_for(std::int64_t sample) const;
  void prefetch_from(std::int64_t sample);

  DatasetPtr dataset_;
  Sampling sampling_;
  std::size_t window_;
  double timeout_;
  std::int64_t samples_per_epoch_;
  std::optional<std::int64_t> epoch_;
  SampleOrder order_;
  std::deque<Pending> pending_;
  std::unique_ptr<WorkerPool> workers_;
};

}  // namespace trainctl
