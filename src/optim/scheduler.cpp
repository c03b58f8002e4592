#include "optim/scheduler.h"

#include "base/error.h"

namespace trainctl {

Time Moment::period(std::string_view key, Time time) const {
  const Time length = timeline.scaled(time);
  if (length.amount == 0) {
    throw BadValue(key, " is ", time.str(), ", which comes to ", length.str(), " in this run; make it longer");
  }
  return length;
}

double Moment::periods_of(std::string_view key, Time time) const {
  const Time length = period(key, time);
  return static_cast<double>(clock.in(length.unit)) / length.amount;
}

double Moment::warmed_up(Time t_warmup) const {
  const Time length = timeline.unscaled(t_warmup);
  return clock.has_reached(length) ? 1 : static_cast<double>(clock.in(length.unit)) / length.amount;
}

double Moment::progress(Time t_warmup, Time t_max) const {
  const Time start = timeline.unscaled(t_warmup);
  const Time end = period("t_max", t_max);
  if (start.amount > 0 && start.unit != end.unit) {
    throw BadValue("t_warmup counts ", unit_name(start.unit), " but t_max counts ", unit_name(end.unit),
                   "; write both in one unit, or both in dur");
  }
  const auto now = static_cast<double>(clock.in(end.unit));
  if (now < start.amount) return 0;
  return now >= end.amount ? 1 : (now - start.amount) / (end.amount - start.amount);
}

double Schedule::rate(const Clock& clock) const {
  const Clock when = steps_every_batch ? clock : clock.at_epoch_start();
  double rate = base_rate;
  for (const Scheduler* scheduler : schedulers) rate *= scheduler->multiplier({timeline, when});
  return rate;
}

}  // namespace trainctl
