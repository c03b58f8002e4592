#include "profiler/system_sampler.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <numeric>
#include <sstream>

#include "base/text.h"
#include "core/device_memory.h"
#include "distributed/launch/thread_usage.h"

namespace trainctl {
namespace {

constexpr double kibibytes_a_gb = 1 << 20;

/// The lines of one of the kernel's tables that have a name in this column, with the numbers after it.
std::map<std::string, std::vector<double>> read_table(const char* path, int name_column = 0) {
  std::map<std::string, std::vector<double>> rows;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::ranges::replace(line, ':', ' ');
    std::istringstream words(line);
    std::string name;
    for (int column = 0; column <= name_column; ++column) words >> name;
    for (double number = 0; words >> number;) rows[name].push_back(number);
  }
  return rows;
}

void sample_memory(TraceEvents& events) {
  const auto rows = read_table("/proc/meminfo");
  const auto size = [&](const char* name) { return rows.contains(name) ? rows.at(name)[0] / kibibytes_a_gb : 0; };
  events.add_counter("memory/virtual",
                     {{"used_gb", size("MemTotal") - size("MemAvailable")}, {"available_gb", size("MemAvailable")}});
  events.add_counter("memory/swap", {{"used_gb", size("SwapTotal") - size("SwapFree")}, {"free_gb", size("SwapFree")}});
}

void sample_disks(TraceEvents& events) {
  constexpr double sector = 512;
  for (const auto& [disk, row] : read_table("/proc/diskstats", 2)) {
    if (row.size() < 10 || row[0] + row[4] == 0) continue;
    const Numbers fields = {{"read_count", row[0]},  {"read_bytes", row[2] * sector},  {"read_time", row[3]},
                            {"write_count", row[4]}, {"write_bytes", row[6] * sector}, {"write_time", row[7]},
                            {"busy_time", row[9]}};
    for (const auto& [field, value] : fields) events.add_counter(cat("disk/", disk, '/', field), {{field, value}});
  }
}

void sample_network(TraceEvents& events) {
  for (const auto& [card, row] : read_table("/proc/net/dev")) {
    if (row.size() < 9) continue;
    events.add_counter(cat("network/", card, "/kb_recv"), {{"kb_recv", row[0] / 1024}});
    events.add_counter(cat("network/", card, "/kb_sent"), {{"kb_sent", row[8] / 1024}});
  }
}

}  // namespace

SystemSampler::SystemSampler(const SystemProfilerSettings& settings, bool has_gpu, TraceEvents& events)
    : settings_(settings), has_gpu_(has_gpu), events_(events) {
  sample();
  const dist::BackgroundThreads background;
  thread_ = std::jthread([this](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    for (bool is_last = false; !is_last; sample()) {
      is_last = never.wait_for(lock, stop, std::chrono::duration<double>(settings_.interval),
                               [&] { return stop.stop_requested(); });
    }
  });
}

void SystemSampler::sample() {
  if (settings_.cpu) sample_processors();
  if (settings_.memory) sample_memory(events_);
  if (settings_.memory && has_gpu_) {
    for (const auto& [name, value] : gpu_memory()) events_.add_counter("memory/cuda/" + name, {{name, value}});
  }
  if (settings_.disk) sample_disks(events_);
  if (settings_.net) sample_network(events_);
}

/// The load since the last sample. The kernel counts in hundredths of a second, so a shorter time may give none.
void SystemSampler::sample_processors() {
  constexpr std::size_t states = 8;
  constexpr std::size_t idle = 3;
  constexpr std::size_t waiting = 4;
  std::vector<double> ticks = read_table("/proc/stat")["cpu"];
  ticks.resize(states);
  const double all = std::accumulate(ticks.begin(), ticks.end(), 0.0);
  const double busy = all - ticks[idle] - ticks[waiting];
  if (all <= all_ticks_) return;
  if (all_ticks_ > 0) {
    events_.add_counter("cpu",
                        {{"cpu_percent", std::clamp(100 * (busy - busy_ticks_) / (all - all_ticks_), 0.0, 100.0)}});
  }
  all_ticks_ = all;
  busy_ticks_ = busy;
}

}  // namespace trainctl
