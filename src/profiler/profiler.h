#pragma once

#include <memory>

#include "profiler/trace_files.h"

namespace trainctl {

class Observer;

struct ProfilerSite {
  RunInfo run;
  bool has_gpu = false;
  /// Whether to time the whole run and print the tables. Without a schedule, its first steps are traced too.
  bool summarises = false;
  ArtifactOffer offer;
};

/// Null if nothing asks for one. `settings` must outlive it. Throws BadKey.
std::unique_ptr<Observer> make_profiler(const ProfilerSettings& settings, ProfilerSite site);

}  // namespace trainctl
