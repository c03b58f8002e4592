#include "distributed/launch/thread_usage.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <mutex>
#include <sstream>

#include "base/text.h"

namespace trainctl::dist {

namespace {

struct BackgroundIds {
  std::mutex mutex;
  std::set<int> ids;
};

/// Never destroyed, as the watchdog's threads outlive `main`.
BackgroundIds& background_ids() {
  static auto* background = new BackgroundIds;
  return *background;
}

std::set<int> thread_ids() {
  std::set<int> ids;
  std::error_code ignored;
  for (std::filesystem::directory_iterator task("/proc/self/task", ignored), end; task != end;
       task.increment(ignored)) {
    ids.insert(std::stoi(task->path().filename()));
  }
  return ids;
}

}  // namespace

BackgroundThreads::BackgroundThreads() : earlier_(thread_ids()) {}

BackgroundThreads::~BackgroundThreads() {
  const std::scoped_lock lock(background_ids().mutex);
  for (const int id : thread_ids()) {
    if (!earlier_.contains(id)) background_ids().ids.insert(id);
  }
}

/// See proc_pid_stat(5) and proc_pid_io(5). A thread that has just ended gives zeros.
ThreadUsage::Counters ThreadUsage::counters_of(int thread) {
  constexpr int fields_between_name_and_utime = 11;
  std::ifstream stat(cat("/proc/self/task/", thread, "/stat"));
  std::string line;
  std::getline(stat, line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string label;
  for (int field = 0; field < fields_between_name_and_utime; ++field) fields >> label;
  std::int64_t user = 0;
  std::int64_t system = 0;
  fields >> user >> system;

  std::ifstream io(cat("/proc/self/task/", thread, "/io"));
  std::int64_t read = 0;
  std::int64_t written = 0;
  io >> label >> read >> label >> written;
  return {.ticks = user + system, .bytes = read + written};
}

ThreadUsage::Work ThreadUsage::since_last_call() {
  // A thread that only wakes to look at a flag stays below this share of a core.
  constexpr double least_share = 0.025;
  const double least_ticks = least_share * since_last_.seconds() * static_cast<double>(::sysconf(_SC_CLK_TCK));
  since_last_.restart();

  std::set<int> ids = thread_ids();
  {
    const std::scoped_lock lock(background_ids().mutex);
    std::erase_if(ids, [](int id) { return background_ids().ids.contains(id); });
  }
  Work work;
  std::map<int, Counters> now;
  for (const int id : ids) {
    now[id] = counters_of(id);
    work.has_computed |= static_cast<double>(now[id].ticks - last_[id].ticks) > least_ticks;
    work.has_read_or_written |= now[id].bytes > last_[id].bytes;
  }
  last_ = std::move(now);
  return work;
}

}  // namespace trainctl::dist
