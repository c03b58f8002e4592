#include "base/machine.h"

#include <dlfcn.h>
#include <sched.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <set>

#include "base/error.h"

namespace trainctl {
namespace {

std::string first_line(const std::filesystem::path& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

/// From a file of `name: value` lines.
std::string value_in(const char* path, std::string_view name) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(name)) return std::string(trim(line.substr(line.find(':') + 1)));
  }
  return "";
}

/// Cores' worth of time that the container may use, from cgroup v2 or v1.
double core_quota(const std::filesystem::path& cgroup) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(cgroup / "cpu.max") >> quota >> period)) {
    std::ifstream(cgroup / "cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroup / "cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : std::numeric_limits<double>::infinity();
}

/// Infinite if the file is absent, or says `max`.
double limit_in(const std::filesystem::path& file) {
  double bytes = 0;
  return std::ifstream(file) >> bytes ? bytes : std::numeric_limits<double>::infinity();
}

}  // namespace

std::vector<int> allowed_processors() {
  cpu_set_t allowed{};
  ::sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> processors;
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (CPU_ISSET(processor, &allowed)) processors.push_back(processor);
  }
  return processors;
}

int usable_cores(const std::filesystem::path& sys) {
  std::set<std::string> cores;
  for (const int processor : allowed_processors()) {
    const std::string siblings =
        first_line(sys / cat("devices/system/cpu/cpu", processor, "/topology/thread_siblings_list"));
    cores.insert(siblings.empty() ? cat(processor) : siblings);
  }
  const double usable = std::min(static_cast<double>(cores.size()), std::floor(core_quota(sys / "fs/cgroup")));
  return std::max(1, static_cast<int>(usable));
}

double cgroup_memory(const std::filesystem::path& membership, const std::filesystem::path& mount, double swap) {
  double memory = std::numeric_limits<double>::infinity();
  double with_swap = memory;
  std::ifstream lines(membership);
  for (std::string line; std::getline(lines, line);) {
    const std::vector<std::string> fields = split(line, ":");
    if (fields.size() < 3 || !(fields[1].empty() || fields[1] == "memory")) continue;
    // A parent's limit holds too. In a container, the mount may be the group itself.
    for (auto group = std::filesystem::path(fields[2]).relative_path();; group = group.parent_path()) {
      const std::filesystem::path folder = mount / fields[1] / group;
      memory = std::min({memory, limit_in(folder / "memory.max"), limit_in(folder / "memory.limit_in_bytes")});
      swap = std::min(swap, limit_in(folder / "memory.swap.max"));
      with_swap = std::min(with_swap, limit_in(folder / "memory.memsw.limit_in_bytes"));
      if (group.empty()) break;
    }
  }
  return std::min(memory + swap, with_swap);
}

std::int64_t memory_size() {
  static const std::int64_t size = [] {
    struct sysinfo info{};
    ::sysinfo(&info);
    const auto swap = static_cast<double>(info.totalswap * info.mem_unit);
    const double of_machine = static_cast<double>(info.totalram * info.mem_unit) + swap;
    return static_cast<std::int64_t>(std::min(of_machine, cgroup_memory("/proc/self/cgroup", "/sys/fs/cgroup", swap)));
  }();
  return size;
}

ProcessMemory process_memory() {
  const auto bytes = [](const char* name) {
    return 1024 * std::strtod(value_in("/proc/self/status", name).c_str(), nullptr);
  };
  ProcessMemory memory{.resident = bytes("VmRSS"), .peak_resident = bytes("VmHWM")};
  // glibc has mallinfo2 from 2.33 on. It is looked up by name, because a wheel is built against 2.28.
  struct Mallinfo2 {
    std::size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
  };
  memory.allocated = memory.resident;
  if (const auto read_heap = reinterpret_cast<Mallinfo2 (*)()>(::dlsym(RTLD_DEFAULT, "mallinfo2"))) {
    const Mallinfo2 heap = read_heap();
    memory.allocated = static_cast<double>(heap.uordblks + heap.hblkhd);
  }
  return memory;
}

std::string processor_name() { return value_in("/proc/cpuinfo", "model name"); }

void require_memory(double bytes, std::string_view what, std::string_view remedy) {
  const auto available = static_cast<double>(memory_size());
  if (bytes <= available) return;
  throw Error(ExitCode::environment, what, " needs ", significant(bytes / 1e9, 3),
              " GB of memory, and this machine has ", significant(available / 1e9, 3), " GB; ", remedy);
}

}  // namespace trainctl
