#include "algorithms/batch_support.h"
#include "algorithms/kinds.h"
#include "core/hooks.h"

namespace trainctl {
namespace {

/// Of each slice along the first dimension, shaped to multiply it. A vector is one unit.
Tensor unit_norms(const Tensor& tensor) {
  if (tensor.dim() <= 1) return tensor.norm();
  std::vector<std::int64_t> shape(tensor.sizes().size(), 1);
  shape[0] = tensor.size(0);
  return tensor.flatten(1).norm(2, 1).view(shape);
}

struct Agc final : AlgorithmHparams {
  static constexpr std::string_view key = "agc";
  static constexpr std::string_view summary = "Clips each unit's gradient to a share of the norm of its weights.";

  double clipping_threshold = 0.01;

  void describe(Fields& f) override {
    f("clipping_threshold", clipping_threshold, "The share. A norm below 0.001 counts as that.", {.above = 0});
  }

  std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const override;
};

class UnitClipper final : public Algorithm {
 public:
  explicit UnitClipper(double threshold) : threshold_(threshold) {}

  void apply(Event event, State& state) override {
    if (event == Event::batch_start) measure_weights(state);
    if (event != Event::after_train_batch) return;
    for (const auto& [parameter, shard, of_units] : limits_) {
      const Tensor& grad = parameter.grad();
      if (!grad.defined()) continue;
      const bool is_shard = shard.is_part() && grad.size(0) < shard.total_rows;
      const Tensor unscaled = is_shard ? shard.of(of_units) : of_units;
      const Tensor limit = state.grad_scale.defined() ? unscaled.div(state.grad_scale) : unscaled;
      grad.mul_(limit.div(unit_norms(grad).maximum(limit)));
    }
  }

 private:
  /// Before the step, since sam moves each rank's weights another way, and ranks must clip alike.
  void measure_weights(const State& state) {
    constexpr double least_norm = 1e-3;  // As in Brock and others, 2021.
    limits_.clear();
    for (const StoreEntry& entry : state.tensors) {
      if (!entry.tensor.requires_grad()) continue;
      const Tensor norms = unit_norms(entry.tensor.tensor_data());
      limits_.push_back({entry.tensor, entry.placement.shard, norms.clamp_min(least_norm).mul(threshold_)});
    }
  }

  struct Limit {
    Tensor parameter;
    RowShard shard;
    Tensor of_units;
  };

  double threshold_;
  std::vector<Limit> limits_;
};

std::unique_ptr<Algorithm> Agc::build(const AlgorithmSite& /*site*/) const {
  return std::make_unique<UnitClipper>(clipping_threshold);
}

}  // namespace

Kind algorithms::agc() { return kind<Agc>(); }

}  // namespace trainctl
