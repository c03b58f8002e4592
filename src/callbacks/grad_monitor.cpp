#include <cmath>
#include <sstream>

#include "callbacks/callback_hparams.h"
#include "callbacks/kinds.h"
#include "core/device.h"
#include "core/hooks.h"
#include "core/state.h"
#include "core/strategy.h"
#include "distributed/comm/messages.h"
#include "kernels/update.h"

namespace trainctl {
namespace {

class GradientLog final : public Callback {
 public:
  explicit GradientLog(bool logs_layers) : logs_layers_(logs_layers) {}

  void observe(Event event, const State& state, CallbackOutput& output) override {
    if (event == Event::after_train_batch) measure(state);  // Under sam the last pass counts: it gives the update.
    if (event != Event::batch_end) return;
    const std::vector<double> values = std::exchange(numbers_, std::nullopt).value().get();
    const double clipping = is_clipped_ ? values.back() : 1;
    output.record.emplace_back("grad_l2_norm/step", clipping * values[0]);
    if (!logs_layers_) return;

    // Under ZeRO or a pipeline, no rank has all the gradients.
    std::string own;
    for (std::size_t i = 0; i < names_.size(); ++i) own += cat(clipping * values[i + 1], ' ', names_[i], '\n');
    std::map<std::string, std::size_t> places;
    for (const std::string& line : split(join(dist::all_gather_bytes(own), ""), "\n")) {
      if (line.empty()) continue;
      const std::string key = "layer_grad_l2_norm/" + line.substr(line.find(' ') + 1);
      const auto [place, is_new] = places.try_emplace(key, output.record.size());
      if (is_new) output.record.emplace_back(key, 0);
      double& norm = output.record[place->second].second;
      norm = std::hypot(norm, std::strtod(line.c_str(), nullptr));
    }
  }

 private:
  void measure(const State& state) {
    // Algorithms may have changed the gradients since the loop took their norm.
    Tensors numbers = {state.strategy->gradient_norm(state)};
    names_.clear();
    for (const StoreEntry& entry : state.tensors) {
      if (!logs_layers_ || !entry.tensor.grad().defined() || !state.strategy->saves_state_of(entry)) continue;
      names_.push_back(entry.name);
      const Tensor own = entry.placement.shard.of(entry.tensor.grad());
      numbers.push_back(kernels::total_norm({&own, 1}));
    }
    is_clipped_ = state.grad_scale.defined();
    if (is_clipped_) numbers.push_back(state.grad_scale);
    numbers_.emplace(std::move(numbers));
  }

  bool logs_layers_;
  bool is_clipped_ = false;
  std::vector<std::string> names_;
  std::optional<LateNumbers> numbers_;  ///< The whole norm, those of `names_`, and the factor that clips.
};

struct GradMonitor final : CallbackHparams {
  static constexpr std::string_view key = "grad_monitor";
  static constexpr std::string_view summary =
      "Logs the L2 norm of each step's gradient, after clipping, as grad_l2_norm/step.";

  bool logs_layers = false;

  void describe_own(Fields& f) override {
    f("log_layer_grad_norms", logs_layers, "Also log `layer_grad_l2_norm/<parameter>`.");
  }
  std::unique_ptr<Callback> build(const CallbackSite& /*site*/) const override {
    return std::make_unique<GradientLog>(logs_layers);
  }
};

}  // namespace

Kind callbacks::grad_monitor() { return kind<GradMonitor>(); }

}  // namespace trainctl
