#pragma once

#include <memory>
#include <vector>

#include "config/fields.h"
#include "optim/timeline.h"

namespace trainctl {

/// A moment of a run, from which schedulers measure. Its functions throw BadValue for times that make no schedule.
struct Moment {
  const Timeline& timeline;
  const Clock& clock;

  bool has_reached(Time time) const { return clock.has_reached(timeline.scaled(time)); }
  /// `time` as a count above 0. `key` names it in the error.
  Time period(std::string_view key, Time time) const;
  /// How many such periods have passed.
  double periods_of(std::string_view key, Time time) const;

  /// The share of a warm-up that is done, up to 1. `scale_schedule_ratio` does not stretch warm-ups.
  double warmed_up(Time t_warmup) const;
  /// The share of the way from the warm-up's end to `t_max` that is done, from 0 to 1.
  double progress(Time t_warmup, Time t_max) const;
};

/// A factor of the learning rate. It has no state: it is a function of the recipe and the clock.
struct Scheduler : Hparams {
  static const Registry& registry();

  virtual double multiplier(const Moment& now) const = 0;
};

/// The learning rate: a base rate times every scheduler's multiplier. The schedulers must outlive it.
struct Schedule {
  double base_rate;
  std::vector<Scheduler*> schedulers;
  Timeline timeline;
  bool steps_every_batch = true;

  /// The rate of the step that starts at `clock`.
  double rate(const Clock& clock) const;
};

/// The rate of a parameter group whose own is `group_lr`, when the schedule has turned `base_lr` into `scheduled`.
inline double group_rate(double scheduled, double base_lr, double group_lr) {
  return group_lr == base_lr ? scheduled : scheduled * group_lr / base_lr;
}

}  // namespace trainctl
