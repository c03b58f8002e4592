#include "algorithms/algorithm_hparams.h"
#include "algorithms/batch_support.h"
#include "algorithms/kinds.h"
#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {
namespace {

struct LayerFreezing final : AlgorithmHparams {
  static constexpr std::string_view key = "layer_freezing";
  static constexpr std::string_view summary =
      "At the ends of late epochs, stops training more and more of the first layers.";

  double freeze_start = 0.5;
  double freeze_level = 1;

  void describe(Fields& f) override {
    f("freeze_start", freeze_start, "The share of the run at which it starts.", {.min = 0, .below = 1});
    f("freeze_level", freeze_level, "Share of the layers that is frozen at the end. The last never is.",
      {.min = 0, .max = 1});
  }

  bool leaves_parameters_unused() const override { return true; }
  std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const override;
};

class Freezer final : public Algorithm {
 public:
  explicit Freezer(const LayerFreezing& settings) : settings_(settings) {}

  /// A layer is the trained parameters whose names differ only in their last part.
  void begin(State& state) override {
    std::string last_owner;
    for (const StoreEntry& entry : state.tensors) {
      if (!entry.tensor.requires_grad()) continue;
      const std::string owner = entry.name.substr(0, entry.name.rfind('.'));
      if (owner != std::exchange(last_owner, owner)) layers_.emplace_back();
      layers_.back().push_back(entry.tensor);
    }
  }

  void apply(Event event, State& state) override {
    if (event == Event::epoch_end) {
      const double late = std::max(0.0, std::min(state.elapsed_duration(), 1.0) - settings_.freeze_start) /
                          (1 - settings_.freeze_start);
      const double share = settings_.freeze_level * late;
      frozen_ = std::max(frozen_, whole_product(share, static_cast<double>(layers_.size() - 1)));
      state.notes.insert(state.notes.end(),
                         {{"layer_freezing/layers_frozen", frozen_}, {"layer_freezing/percentage_frozen", share}});
    }
    if (event != Event::epoch_end && event != Event::fit_start) return;
    for (const Tensors& layer : std::span(layers_).first(static_cast<std::size_t>(frozen_))) {
      for (const Tensor& parameter : layer) parameter.requires_grad_(false);
    }
  }

  Numbers save() const override { return {{"frozen", frozen_}}; }
  void load(const Numbers& saved) override {
    frozen_ = std::clamp<std::int64_t>(static_cast<std::int64_t>(saved.at("frozen")), 0, std::ssize(layers_) - 1);
  }

 private:
  const LayerFreezing& settings_;
  std::vector<Tensors> layers_;
  std::int64_t frozen_ = 0;
};

std::unique_ptr<Algorithm> LayerFreezing::build(const AlgorithmSite& site) const {
  warn_if_no_epoch_ends(site, key);
  return std::make_unique<Freezer>(*this);
}

}  // namespace

Kind algorithms::layer_freezing() { return kind<LayerFreezing>(); }

}  // namespace trainctl
