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

  std::unique_ptr<Algorithm> build(const AlgorithmSite& /*site*/) const override {
    return at_event(Event::after_train_batch, [this](State& state) {
      constexpr double least_norm = 1e-3;  // As in Brock and others, 2021.
      for (const StoreEntry& entry : state.tensors) {
        const Tensor& grad = entry.tensor.grad();
        if (!grad.defined()) continue;
        const Tensor limit =
            unit_norms(entry.tensor.tensor_data()).clamp_min(least_norm).mul(clipping_threshold / state.grad_scale);
        grad.mul_(limit.div(unit_norms(grad).maximum(limit)));
      }
    });
  }
};

}  // namespace

Kind algorithms::agc() { return kind<Agc>(); }

}  // namespace trainctl
