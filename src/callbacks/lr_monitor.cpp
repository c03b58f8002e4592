#include <map>

#include "callbacks/callback_hparams.h"
#include "callbacks/kinds.h"
#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {
namespace {

class RateLog final : public Callback {
 public:
  explicit RateLog(const CallbackSite& site) : rates_(site.rates) {
    const std::map<std::string, std::string> classes = {{"sgd", "SGD"},
                                                        {"decoupled_sgdw", "DecoupledSGDW"},
                                                        {"adam", "Adam"},
                                                        {"adamw", "AdamW"},
                                                        {"decoupled_adamw", "DecoupledAdamW"},
                                                        {"radam", "RAdam"},
                                                        {"rmsprop", "RMSprop"},
                                                        {"muon", "Muon"},
                                                        {"sam", "SAMOptimizer"}};
    prefix_ = cat("lr-", classes.contains(site.optimizer) ? classes.at(site.optimizer) : site.optimizer, "/group");
  }

  void observe(Event event, const State& state, CallbackOutput& output) override {
    if (event != Event::batch_end) return;
    Clock next = state.clock;
    if (next.sample_in_epoch >= state.samples_per_epoch) next.finish_epoch();
    const std::vector<double> rates = rates_(next);
    for (std::size_t group = 0; group < rates.size(); ++group) {
      output.record.emplace_back(cat(prefix_, group), rates[group]);
    }
  }

 private:
  std::function<std::vector<double>(const Clock&)> rates_;
  std::string prefix_;
};

struct LrMonitor final : CallbackHparams {
  static constexpr std::string_view key = "lr_monitor";
  static constexpr std::string_view summary =
      "Logs the next step's rate as `lr-<Class>/group0`, and those of param_groups from group1 on.";

  std::unique_ptr<Callback> build(const CallbackSite& site) const override { return std::make_unique<RateLog>(site); }
};

}  // namespace

Kind callbacks::lr_monitor() { return kind<LrMonitor>(); }

}  // namespace trainctl
