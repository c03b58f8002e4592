#include "optim/timeline.h"

#include "base/error.h"

namespace trainctl {
namespace {

Time whole(double amount, double factor, Unit unit) {
  return {static_cast<double>(whole_product(amount, factor)), unit};
}

}  // namespace

Timeline::Timeline(Time max_duration, double ratio, std::int64_t batches_per_epoch)
    : end_(whole(max_duration.amount, ratio, max_duration.unit)),
      ratio_(ratio),
      batches_per_epoch_(static_cast<double>(batches_per_epoch)) {
  if (end_.amount == 0) {
    throw BadValue(ratio, " times ", max_duration.str(), " leaves nothing to train; raise one of them");
  }
}

Time Timeline::convert(Time time, double ratio) const {
  if (time.unit == Unit::epoch) return whole(time.amount * batches_per_epoch_, ratio, Unit::batch);
  if (time.unit != Unit::duration) return whole(time.amount, ratio, time.unit);
  const Time run = convert(end_, 1);
  return whole(time.amount, run.amount, run.unit);
}

}  // namespace trainctl
