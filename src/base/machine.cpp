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

std::int64_t memory_size() {
  struct sysinfo info{};
  ::sysinfo(&info);
  return static_cast<std::int64_t>((info.totalram + info.totalswap) * info.mem_unit);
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
