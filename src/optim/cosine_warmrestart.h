#pragma once

#include "base/error.h"
#include "optim/decay_schedulers.h"

namespace trainctl {

struct CosineWarmRestart final : Scheduler {
  static constexpr std::string_view key = "cosine_warmrestart";
  static constexpr std::string_view summary = "Cosine decays, each starting again from 1.";

  Time t_0 = 1_dur;
  double t_mult = 1;
  double alpha_f = 0;

  void describe(Fields& f) override {
    f("t_0", t_0, "Length of the first cycle.");
    f("t_mult", t_mult, "Each cycle is this many times as long as the last.", {.above = 0});
    f("alpha_f", alpha_f, "Multiplier at the end of a cycle.", {.min = 0});
  }

  double multiplier(const Moment& now) const override {
    const Time first = now.period("t_0", t_0);
    std::int64_t position = now.clock.in(first.unit);
    std::int64_t length = first.count();
    while (position >= length) {
      const std::int64_t next = whole_product(static_cast<double>(length), t_mult);
      if (next == 0) throw BadValue("t_mult shrinks the cycles to nothing before the run ends; raise t_mult or t_0");
      position = next == length ? position % length : position - length;
      length = next;
    }
    return half_cosine(static_cast<double>(position) / static_cast<double>(length), alpha_f);
  }
};

}  // namespace trainctl
