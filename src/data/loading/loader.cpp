#include "data/loading/loader.h"

#include <algorithm>

#include "base/error.h"
#include "base/mapped_file.h"
#include "core/device.h"
#include "data/loading/length_buckets.h"

namespace trainctl {
namespace {

/// A file that changes under the reader is the cause of whatever else goes wrong.
Batch gather_checked(const Dataset& dataset, std::span<const std::int64_t> indices,
                     std::optional<RandomKey> augmentation) {
  Batch batch;
  try {
    batch = dataset.gather(indices, augmentation);
  } catch (const std::exception&) {
    require_mapped_files_unchanged();
    throw;
  }
  require_mapped_files_unchanged();
  return batch;
}

}  // namespace

Loader::Loader(DatasetPtr dataset, const Sampling& sampling, const LoaderHparams& settings)
    : dataset_(std::move(dataset)),
      sampling_(sampling),
      window_(static_cast<std::size_t>(settings.num_workers * settings.prefetch_factor)),
      timeout_(settings.timeout),
      samples_per_epoch_(dataset_->size() - (sampling.drop_last ? dataset_->size() % sampling.batch_size : 0)) {
  if (sampling.max_batches && *sampling.max_batches < batches_per_epoch()) {
    samples_per_epoch_ = *sampling.max_batches * sampling.batch_size;
  }
  if (settings.num_workers > 0) workers_ = std::make_unique<WorkerPool>(settings.num_workers);
}

bool Loader::has_batch_at(std::int64_t sample) const {
  return sample + (sampling_.drop_last ? sampling_.batch_size : 1) <= samples_per_epoch_;
}

Batch Loader::fetch(std::int64_t epoch, std::int64_t sample) {
  if (epoch != epoch_) start_epoch(epoch);
  if (!workers_) {
    auto task = task_for(sample);
    task();
    return task.get_future().get();
  }
  if (!pending_.empty() && pending_.front().sample != sample) pending_.clear();
  // Topping up half a window at a time spares the compute threads a wake-up at every step.
  if (pending_.size() <= window_ / 2) prefetch_from(sample);
  std::future<Batch> batch = std::move(pending_.front().batch);
  pending_.pop_front();
  if (pending_.empty()) prefetch_from(sample + sampling_.batch_size);
  if (timeout_ > 0 && batch.wait_for(std::chrono::duration<double>(timeout_)) == std::future_status::timeout) {
    workers_->abandon();
    throw Error(ExitCode::environment, "dataloader.timeout: no batch came within ", timeout_,
                " s; check the disk, or raise the timeout");
  }
  return batch.get();
}

void Loader::start_epoch(std::int64_t epoch) {
  order_ = sampling_.shuffle ? dataset_->shuffled(dataset_->size(), sampling_.key.with("order").with(epoch))
                             : std::identity();
  epoch_ = epoch;
  pending_.clear();
}

std::packaged_task<Batch()> Loader::task_for(std::int64_t sample) const {
  const std::int64_t count = std::min(sampling_.batch_size, samples_per_epoch_ - sample);
  std::optional<RandomKey> augmentation;
  if (sampling_.augment) augmentation = sampling_.key.with("augmentation").with(epoch_.value_or(0));
  return std::packaged_task<Batch()>([dataset = dataset_, order = order_, share = sampling_.share,
                                      transform = sampling_.transform, pins = sampling_.pins,
                                      buckets_lengths = sampling_.buckets_lengths, sample, count, augmentation] {
    const auto border = [&](std::int64_t index) { return ((count * index) + share.count - 1) / share.count; };
    std::vector<std::int64_t> indices(static_cast<std::size_t>(count));
    std::ranges::generate(indices, [&, position = sample]() mutable { return order(position++); });
    const std::span<const std::int64_t> all = indices;
    const std::span own(all.begin() + border(share.index), all.begin() + border(share.index + 1));
    const std::span taken = own.empty() ? all.first(std::min<std::size_t>(2, all.size())) : own;
    Batch batch = gather_checked(*dataset, taken, augmentation);
    if (transform && augmentation) transform(batch, taken, *augmentation);
    batch.samples_of_all_ranks = count;
    batch.tokens_of_all_ranks = dataset->count_tokens(all);
    batch.is_padding = own.empty();
    if (buckets_lengths) pad_to_bucket(batch, dataset->info());
    if (pins) pin_inputs(batch);
    return batch;
  });
}

void Loader::prefetch_from(std::int64_t sample) {
  std::vector<std::function<void()>> jobs;
  for (sample += std::ssize(pending_) * sampling_.batch_size; pending_.size() < window_ && has_batch_at(sample);
       sample += sampling_.batch_size) {
    auto task = std::make_shared<std::packaged_task<Batch()>>(task_for(sample));
    pending_.push_back({sample, task->get_future()});
    jobs.emplace_back([task] { (*task)(); });
  }
  workers_->submit(std::move(jobs));
}

}  // namespace trainctl
