#pragma once

#include <cstdint>

namespace trainctl::dist {

// The host queues a collective long before the GPU comes to it, and hangs only in some later wait, where it spins and
// looks busy. So a thread follows the GPU itself, by events on its stream.

/// Starts that thread.
void follow_gpu();

/// Called before a collective of all ranks is queued on the GPU.
void mark_gpu_collective();

struct GpuProgress {
  bool is_stalled = false;       ///< Whether it has not come to the next event for a second.
  std::int64_t collectives = 0;  ///< How many of the marked ones it has come to.
};

GpuProgress gpu_progress();

}  // namespace trainctl::dist
