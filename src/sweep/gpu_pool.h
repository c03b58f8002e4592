#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace trainctl {

/// The GPUs that a sweep lends to its runs, by their numbers within CUDA_VISIBLE_DEVICES.
class GpuPool {
 public:
  /// Those in a list like `0,1`, or else all that there are. One that is listed twice takes two runs at a time.
  /// Throws if there are some, but too few for one run.
  GpuPool(const std::optional<std::string>& devices, std::int64_t ranks_per_run);

  /// How many runs can have theirs at once. It is 0 on a machine without a GPU.
  std::int64_t capacity() const { return capacity_; }
  bool has_free() const { return !free_.empty(); }

  /// The GPUs for one run, as `--devices` takes them.
  std::string take();
  void give_back(std::string devices) { free_.push_back(std::move(devices)); }

 private:
  std::int64_t capacity_ = 0;
  std::vector<std::string> free_;
};

}  // namespace trainctl
