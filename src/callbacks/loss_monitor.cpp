#include "callbacks/callback_hparams.h"
#include "callbacks/kinds.h"
#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {
namespace {

class EpochLoss final : public Callback {
 public:
  void observe(Event event, const State& state, CallbackOutput& output) override {
    const auto [sum, steps] = state.epoch_losses;
    if (event == Event::epoch_end && steps > 0) {
      output.record.emplace_back("loss/train_epoch", sum / static_cast<double>(steps));
    }
  }
};

struct LossMonitor final : CallbackHparams {
  static constexpr std::string_view key = "loss_monitor";
  static constexpr std::string_view summary = "Logs the mean of each epoch's losses as loss/train_epoch.";

  std::unique_ptr<Callback> build(const CallbackSite& /*site*/) const override { return std::make_unique<EpochLoss>(); }
};

}  // namespace

Kind callbacks::loss_monitor() { return kind<LossMonitor>(); }

}  // namespace trainctl
