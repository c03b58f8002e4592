#include "profiler/trace_events.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>

#include "base/encoding.h"
#include "base/text.h"
#include "distributed/config.h"
#include "distributed/messages.h"

namespace trainctl {
namespace {

template <class Source>
double microseconds_of() {
  return std::chrono::duration<double, std::micro>(Source::now().time_since_epoch()).count();
}

std::string place(std::int64_t track) { return cat(", \"pid\": ", dist::get_rank(), ", \"tid\": ", track); }

}  // namespace

void SharedClock::align() {
  std::string machine;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), machine);
  dist::barrier();  // All come to the second at once, and so leave it closer together.
  dist::barrier();
  const double steady = microseconds_of<std::chrono::steady_clock>();
  // Drift between machines is corrected at every call, but rank 0's own clock never jumps.
  const double shared = offset_ == 0 ? microseconds_of<std::chrono::system_clock>() : steady + offset_;
  const std::vector<std::string> readings = dist::from_all_ranks(cat(steady, ' ', shared, ' ', machine));

  // The ranks of one machine have one steady clock, so they take the reading of its first, and agree exactly.
  constexpr double longest_barrier = 1e6;
  for (const std::string& reading : readings) {
    const std::vector<std::string> words = split(reading, " ");
    if (words.at(2) != machine || std::abs(std::stod(words[0]) - steady) > longest_barrier) continue;
    offset_ = std::stod(split(readings[0], " ").at(1)) - std::stod(words[0]);
    return;
  }
}

double SharedClock::now() const { return microseconds_of<std::chrono::steady_clock>() + offset_; }

void TraceEvents::add_span(char phase, std::string_view name, std::string_view category, double time,
                           std::string_view arguments) {
  add_json(cat("{\"name\": ", json_text(name), ", \"cat\": ", in_quotes(category), R"(, "ph": ")", phase,
               R"(", "ts": )", fixed(time, 1), place(::getpid()), ", \"args\": ", arguments, '}'));
}

void TraceEvents::add_counter(std::string_view name, const Numbers& values) {
  add_json(cat("{\"name\": ", json_text(name), R"(, "cat": "system", "ph": "C", "ts": )", fixed(clock_.now(), 1),
               place(::getpid()), ", \"args\": ", numbers_as_json(values), '}'));
}

void TraceEvents::add_names(std::int64_t track, std::string_view track_name) {
  add_json(cat(R"({"name": "process_name", "ph": "M")", place(track), R"(, "args": {"name": "rank )", dist::get_rank(),
               "\"}}"));
  add_json(
      cat(R"({"name": "thread_name", "ph": "M")", place(track), R"(, "args": {"name": )", json_text(track_name), "}}"));
}

void TraceEvents::add_json(std::string_view event) {
  const std::scoped_lock lock(mutex_);
  if (!text_.empty()) text_ += ",\n";
  text_ += event;
}

std::string TraceEvents::take() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(text_, {});
}

}  // namespace trainctl
