#include "profiler/trace_events.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>

#include "base/json_text.h"
#include "base/text.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/config.h"

namespace trainctl {
namespace {

template <class Source>
double microseconds_of() {
  return std::chrono::duration<double, std::micro>(Source::now().time_since_epoch()).count();
}

std::string event_json(OrderedJson event, std::int64_t track, OrderedJson arguments) {
  event["pid"] = dist::get_rank();
  event["tid"] = track;
  event["args"] = std::move(arguments);
  return json_line(event);
}

std::string edge_json(const TraceEvents::Edge& edge) {
  OrderedJson arguments = OrderedJson::object();
  if (edge.phase == 'B') arguments = {{"epoch", edge.epoch}, {"batch", edge.batch}};
  if (edge.phase == 'B' && !edge.layer_kind.empty()) arguments["kind"] = edge.layer_kind;
  return event_json({{"name", edge.name}, {"cat", edge.category}, {"ph", cat(edge.phase)}, {"ts", edge.time}},
                    ::getpid(), std::move(arguments));
}

}  // namespace

void SharedClock::align() {
  std::string machine;
  std::getline(std::ifstream("/proc/sys/kernel/random/boot_id"), machine);
  dist::barrier();  // All come to the second at once, and so leave it closer together.
  dist::barrier();
  const double steady = microseconds_of<std::chrono::steady_clock>();
  // Drift between machines is corrected at every call, but rank 0's own clock never jumps.
  const double shared = offset_ == 0 ? microseconds_of<std::chrono::system_clock>() : steady + offset_;
  const std::vector<std::string> readings = dist::all_gather_bytes(cat(steady, ' ', shared, ' ', machine));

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

void TraceEvents::add_edge(Edge edge) {
  const std::scoped_lock lock(mutex_);
  edges_.push_back(std::move(edge));
}

void TraceEvents::add_counter(std::string_view name, const Numbers& values) {
  add_json(event_json({{"name", name}, {"cat", "system"}, {"ph", "C"}, {"ts", clock_.now()}}, ::getpid(),
                      json_object(values)));
}

void TraceEvents::add_names(std::int64_t track, std::string_view track_name) {
  add_json(event_json({{"name", "process_name"}, {"ph", "M"}}, track, {{"name", cat("rank ", dist::get_rank())}}));
  add_json(event_json({{"name", "thread_name"}, {"ph", "M"}}, track, {{"name", track_name}}));
}

void TraceEvents::add_json(std::string_view event) {
  const std::scoped_lock lock(mutex_);
  events_.emplace_back(event);
}

std::string TraceEvents::take() {
  const std::scoped_lock lock(mutex_);
  for (const Edge& edge : std::exchange(edges_, {})) events_.push_back(edge_json(edge));
  return join(std::exchange(events_, {}), ",\n");
}

}  // namespace trainctl
