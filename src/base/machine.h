#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace trainctl {

/// The logical processors that this process may run on.
std::vector<int> allowed_processors();

/// The physical cores that this process may use, within its affinity mask and its control group's quota.
int usable_cores(const std::filesystem::path& sys = "/sys");

/// Memory and swap of the machine, in bytes, within the limits of this process's control groups.
std::int64_t memory_size();
/// What the control groups that `membership` lists allow, with up to `swap` bytes of swap. It may be infinite.
double cgroup_memory(const std::filesystem::path& membership, const std::filesystem::path& mount, double swap);

/// In bytes.
struct ProcessMemory {
  double allocated = 0;  ///< What malloc has handed out. Freed memory is kept for reuse, and so stays resident.
  double resident = 0;
  double peak_resident = 0;
};

ProcessMemory process_memory();

std::string processor_name();

/// Throws if `what` cannot fit in the machine's memory. Otherwise the system would kill the process without a word.
void require_memory(double bytes, std::string_view what, std::string_view remedy);

}  // namespace trainctl
