#include <algorithm>

#include "callbacks/callback_hparams.h"
#include "callbacks/kinds.h"
#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {
namespace {

class EpochLoss final : public Callback {
 public:
  void observe(Event event, const State& state, Outlet& outlet) override {
    total_ = &state.losses;
    if (event != Event::epoch_end) return;
    if (const LossTotal epoch = so_far(); epoch.steps > 0) {
      outlet.record.emplace_back("loss/train_epoch", epoch.sum / static_cast<double>(epoch.steps));
    }
    at_start_ = state.losses;
  }

  Numbers save() const override { return {{"sum", so_far().sum}, {"steps", so_far().steps}}; }
  void load(const Numbers& saved) override {
    at_start_ = {-saved.at("sum"), -static_cast<std::int64_t>(saved.at("steps"))};
  }

 private:
  LossTotal so_far() const { return {total_->sum - at_start_.sum, total_->steps - at_start_.steps}; }

  /// On a GPU a step's loss is added after its last event, so `save` must look for itself.
  const LossTotal* total_ = nullptr;
  LossTotal at_start_;
};

struct LossMonitor final : CallbackHparams {
  static constexpr std::string_view key = "loss_monitor";
  static constexpr std::string_view summary = "Logs the mean of each epoch's losses as loss/train_epoch.";

  std::unique_ptr<Callback> build(const CallbackSite& /*site*/) const override { return std::make_unique<EpochLoss>(); }
};

}  // namespace

Kind callbacks::loss_monitor() { return kind<LossMonitor>(); }

}  // namespace trainctl
