#include "callbacks/early_stopper.h"

#include <cmath>

#include "base/error.h"
#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {
namespace {

class Stopper final : public Callback {
 public:
  Stopper(const EarlyStopper& settings, std::string metric)
      : metric_(std::move(metric)),
        direction_(direction_of(metric_, settings.mode, "mode")),
        min_delta_(settings.min_delta),
        patience_(settings.patience),
        // In the saved names, so that a resume under another metric or unit starts afresh.
        saved_as_(cat(metric_, '/', enum_names<Direction>.at(static_cast<std::size_t>(direction_)), '/',
                      unit_name(patience_.unit))) {}

  void observe(Event event, const State& state, CallbackOutput& output) override {
    if (event != Event::eval_end || state.is_pausing) return;
    const double value = state.metrics.at(metric_);
    const double now = state.elapsed(patience_.unit);
    constexpr double rounding_slack = 1e-9;
    if (improves(direction_, value, best_, min_delta_)) {
      best_ = value;
      best_time_ = now;
    } else if (now - best_time_ >= patience_.amount - rounding_slack) {
      output.stop_reason = cat(metric_, " has not improved on ", significant(best_, 4), " for ", patience_.str());
    }
  }

  Numbers save() const override { return {{saved_as_ + "/best", best_}, {saved_as_ + "/time", best_time_}}; }

  void load(const Numbers& saved) override {
    if (!saved.contains(saved_as_ + "/best")) return;
    best_ = saved.at(saved_as_ + "/best");
    best_time_ = saved.at(saved_as_ + "/time");
  }

 private:
  std::string metric_;
  Direction direction_;
  double min_delta_;
  Time patience_;
  std::string saved_as_;
  double best_ = std::nan("");
  double best_time_ = 0;
};

}  // namespace

std::unique_ptr<Callback> EarlyStopper::build(const CallbackSite& site) const {
  return std::make_unique<Stopper>(*this, find_metric(monitor, site.metrics));
}

}  // namespace trainctl
