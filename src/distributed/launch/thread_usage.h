#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "base/stopwatch.h"

namespace trainctl::dist {

/// Threads that start while this lives poll or serve whether or not the rank gets on, so their work does not count.
class BackgroundThreads {
 public:
  BackgroundThreads();
  BackgroundThreads(BackgroundThreads&&) = delete;
  ~BackgroundThreads();

 private:
  std::set<int> earlier_;
};

/// What the process's other threads do, by Linux's accounts of them.
class ThreadUsage {
 public:
  struct Work {
    bool has_computed = false;
    bool has_read_or_written = false;
  };

  Work since_last_call();

 private:
  struct Counters {
    std::int64_t ticks = 0;
    std::int64_t bytes = 0;
  };

  static Counters counters_of(int thread);

  std::map<int, Counters> last_;
  Stopwatch since_last_;
};

}  // namespace trainctl::dist
