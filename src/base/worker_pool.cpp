#include "base/worker_pool.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

namespace trainctl {

struct WorkerPool::Queue {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> jobs;
  bool is_closed = false;
};

WorkerPool::WorkerPool(std::int64_t threads)
    : queue_(std::make_shared<Queue>()), size_(static_cast<std::size_t>(threads)) {}

WorkerPool::~WorkerPool() {
  {
    const std::scoped_lock lock(queue_->mutex);
    queue_->is_closed = true;
  }
  queue_->changed.notify_all();
  for (std::thread& thread : threads_) {
    if (thread.joinable()) thread.join();
  }
}

void WorkerPool::submit(std::vector<std::function<void()>> jobs) {
  if (jobs.empty()) return;
  while (threads_.size() < size_) threads_.emplace_back(work, queue_);
  {
    const std::scoped_lock lock(queue_->mutex);
    std::ranges::move(jobs, std::back_inserter(queue_->jobs));
  }
  queue_->changed.notify_one();
}

void WorkerPool::abandon() {
  for (std::thread& thread : threads_) {
    if (thread.joinable()) thread.detach();
  }
}

void WorkerPool::work(const std::shared_ptr<Queue>& queue) {
  std::unique_lock lock(queue->mutex);
  for (;;) {
    queue->changed.wait(lock, [&] { return queue->is_closed || !queue->jobs.empty(); });
    if (queue->is_closed) return;
    std::function<void()> job = std::move(queue->jobs.front());
    queue->jobs.pop_front();
    // Each worker wakes the next, so that quick jobs are done before the whole pool has stirred.
    if (!queue->jobs.empty()) queue->changed.notify_one();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
  }
}

}  // namespace trainctl
