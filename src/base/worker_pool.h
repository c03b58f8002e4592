#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

namespace trainctl {

/// Threads that take jobs in order. Jobs must not throw. Those not yet started are dropped when the pool ends.
class WorkerPool {
 public:
  explicit WorkerPool(std::int64_t threads);
  WorkerPool(WorkerPool&&) = delete;
  ~WorkerPool();

  void submit(std::vector<std::function<void()>> jobs);
  /// Stops waiting for the threads, because one of them is stuck.
  void abandon();

 private:
  struct Queue;
  static void work(const std::shared_ptr<Queue>& queue);

  std::shared_ptr<Queue> queue_;
  std::size_t size_;
  std::vector<std::thread> threads_;
};

}  // namespace trainctl
