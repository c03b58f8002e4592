#pragma once

#include "config/fields.h"

namespace trainctl {

struct LoaderHparams final : Hparams {
  std::int64_t num_workers = 8;
  std::int64_t prefetch_factor = 2;
  double timeout = 0;
  bool persistent_workers = true;
  bool pin_memory = true;

  void describe(Fields& f) override {
    f("num_workers", num_workers,
      "Threads that prepare batches; 0 prepares them in the loop. Results do not depend on it.",
      {.min = 0, .max = 1024});
    f("prefetch_factor", prefetch_factor, "Batches prepared ahead, for each worker.", {.min = 1, .max = 1024});
    f("timeout", timeout, "Seconds to wait for a worker's batch before giving up; 0 waits for ever.",
      {.min = 0, .max = 1e6});
    f("persistent_workers", persistent_workers, "No effect: workers are threads, and always stay.");
    f("pin_memory", pin_memory, "Prepare batches in memory that a GPU copies from on its own. No effect on a CPU.");
  }
};

}  // namespace trainctl
