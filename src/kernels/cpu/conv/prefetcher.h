#pragma once

#include "kernels/cpu/elements.h"

namespace trainctl::kernels {

/// Cache lines that are asked for a few at a time, so that memory works while a kernel computes.
class Prefetcher {
 public:
  Prefetcher() = default;
  Prefetcher(Elements values, Range range)
      : next_(static_cast<const char*>((values + range.begin).start)),
        end_(static_cast<const char*>((values + range.end).start)) {}

  void fetch(std::int64_t lines) {
    for (; lines > 0 && next_ < end_; --lines, next_ += floats_in_a_line * sizeof(float)) {
      __builtin_prefetch(next_, 0, 2);
    }
  }

 private:
  const char* next_ = nullptr;
  const char* end_ = nullptr;
};

}  // namespace trainctl::kernels
