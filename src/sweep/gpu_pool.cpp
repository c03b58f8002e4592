#include "sweep/gpu_pool.h"

#include <algorithm>

#include "distributed/launch/devices.h"

namespace trainctl {

GpuPool::GpuPool(const std::optional<std::string>& devices, std::int64_t ranks_per_run) {
  if (!devices && dist::count_gpus_from_outside() == 0) return;
  const std::vector<std::string> ids = dist::parse_devices("gpu", devices, dist::Repeats::allowed);
  // Each goes to the first run that has room and lacks it, since two ranks of one run cannot share a GPU.
  std::vector<std::vector<std::string>> sets;
  for (const std::string& id : ids) {
    const auto open = std::ranges::find_if(sets, [&](const std::vector<std::string>& set) {
      return std::ssize(set) < ranks_per_run && std::ranges::count(set, id) == 0;
    });
    (open != sets.end() ? *open : sets.emplace_back()).push_back(id);
  }
  for (const std::vector<std::string>& set : sets) {
    if (std::ssize(set) == ranks_per_run) free_.push_back(join(set, ","));
  }
  capacity_ = std::ssize(free_);
  if (capacity_ == 0) {
    const ExitCode code = devices ? ExitCode::bad_recipe : ExitCode::environment;
    const char* source = devices ? "--devices names " : "this machine has ";
    throw Error(code, "-n: ", ranks_per_run, " ranks need a GPU each, but ", source, sets[0].size(), "; lower it");
  }
}

std::string GpuPool::take() {
  std::string devices = std::move(free_.front());
  free_.erase(free_.begin());
  return devices;
}

}  // namespace trainctl
