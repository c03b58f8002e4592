#include <algorithm>

#include "algorithms/batch_support.h"
#include "algorithms/kinds.h"
#include "core/hooks.h"
#include "core/table_info.h"

namespace trainctl {
namespace {

struct Mixup final : AlgorithmHparams {
  static constexpr std::string_view key = "mixup";
  static constexpr std::string_view summary =
      "Blends each sample with another of its microbatch, and their targets alike.";

  double alpha = 0.2;
  bool interpolate_loss = false;

  void describe(Fields& f) override {
    f("alpha", alpha, "The other sample's share is drawn from Beta(alpha, alpha), and is at most a half.", {.min = 0});
    f("interpolate_loss", interpolate_loss,
      "Blend the losses of the two targets, not the targets. For classes that is the same.");
  }

  std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const override {
    if (site.data.inputs.size() > 1 || site.data.has_integer_input()) {
      throw BadKey("", "blends one input of floats, which this data does not have; remove it");
    }
    if (site.data.table && std::ranges::any_of(site.data.table->features, &Feature::is_coded)) {
      throw BadKey("", "would blend the numbers of categories, which mean nothing in between; remove it, or use mlp");
    }
    require_mixable_targets(site.data);
    if (site.data.target.has_classes()) require_class_scores(site);
    if (interpolate_loss && has_own_loss(site)) {
      throw BadKey("interpolate_loss", "the model computes its own loss, for one set of targets; remove this key");
    }
    const bool blends_values = !site.data.target.has_classes() && !interpolate_loss;
    const bool takes_smoothing = !interpolate_loss && std::ranges::count(site.earlier, "label_smoothing") == 0;
    return at_event(Event::before_forward, [=, this, random = site.key](State& state) {
      if (alpha == 0) return;
      Batch& batch = state.microbatch.batch;
      Draws draws = microbatch_draws(random, state);
      const double drawn = draws.beta(alpha);
      const double share = std::min(drawn, 1 - drawn);
      const Tensor partners = index_tensor(draws.permutation(batch.size()));
      batch.inputs[0] = batch.inputs[0].lerp(index_select(batch.inputs[0], 0, partners), share);
      if (!batch.targets.defined()) return;
      if (blends_values) {
        batch.targets = batch.targets.lerp(batch.targets.index_select(0, partners), share);
      } else {
        mix_targets(batch, partners, share, takes_smoothing);
      }
    });
  }
};

}  // namespace

Kind algorithms::mixup() { return kind<Mixup>(); }

}  // namespace trainctl
