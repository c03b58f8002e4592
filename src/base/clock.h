#pragma once

#include <array>
#include <cstdint>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "base/time.h"

namespace trainctl {

/// How much training has finished. Sample order, random draws and the learning rate are functions of it.
struct Clock {
  std::int64_t epoch = 0;
  std::int64_t batch = 0;
  std::int64_t sample = 0;
  std::int64_t token = 0;
  std::int64_t batch_in_epoch = 0;
  std::int64_t sample_in_epoch = 0;
  std::int64_t token_in_epoch = 0;

  std::int64_t in(Unit unit) const {
    switch (unit) {
      case Unit::epoch: return epoch;
      case Unit::batch: return batch;
      case Unit::sample: return sample;
      case Unit::token: return token;
      case Unit::duration: break;
    }
    throw std::logic_error("the clock does not count shares of a run");
  }

  bool has_reached(Time time) const { return in(time.unit) >= time.count(); }

  void finish_batch(std::int64_t samples, std::int64_t tokens) {
    ++batch;
    ++batch_in_epoch;
    sample += samples;
    sample_in_epoch += samples;
    token += tokens;
    token_in_epoch += tokens;
  }

  void finish_epoch() { *this = {.epoch = epoch + 1, .batch = batch, .sample = sample, .token = token}; }

  Clock at_epoch_start() const {
    return {.epoch = epoch,
            .batch = batch - batch_in_epoch,
            .sample = sample - sample_in_epoch,
            .token = token - token_in_epoch};
  }

  bool operator==(const Clock&) const = default;
};

/// The counters under the names that file name templates and checkpoints use.
inline constexpr std::array<std::pair<std::string_view, std::int64_t Clock::*>, 7> clock_counters = {{
    {"epoch", &Clock::epoch},
    {"batch", &Clock::batch},
    {"sample", &Clock::sample},
    {"token", &Clock::token},
    {"batch_in_epoch", &Clock::batch_in_epoch},
    {"sample_in_epoch", &Clock::sample_in_epoch},
    {"token_in_epoch", &Clock::token_in_epoch},
}};

}  // namespace trainctl
