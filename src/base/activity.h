#pragma once

#include <atomic>
#include <cstdint>

namespace trainctl {

inline std::atomic<std::int64_t> activity_count = 0;

/// Says that this process is not stuck. A wait that is meant to be long calls it, or the other ranks would give up.
inline void note_activity() { activity_count.fetch_add(1, std::memory_order_relaxed); }

}  // namespace trainctl
