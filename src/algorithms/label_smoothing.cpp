#include "algorithms/batch_support.h"
#include "algorithms/kinds.h"
#include "core/hooks.h"

namespace trainctl {
namespace {

struct LabelSmoothing final : AlgorithmHparams {
  static constexpr std::string_view key = "label_smoothing";
  static constexpr std::string_view summary = "Spreads a share of each target over all the classes.";

  double smoothing = 0.1;

  void describe(Fields& f) override { f("smoothing", smoothing, "The share.", {.min = 0, .max = 1}); }

  std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const override {
    require_class_scores(site);
    return at_event(Event::before_loss, [this](State& state) {
      Batch& batch = state.microbatch.batch;
      batch.blend = blend_of(batch);
      for (TargetPart& part : batch.blend) {
        if (part.takes_smoothing) part.smoothing = 1 - ((1 - part.smoothing) * (1 - smoothing));
      }
    });
  }
};

}  // namespace

Kind algorithms::label_smoothing() { return kind<LabelSmoothing>(); }

}  // namespace trainctl
