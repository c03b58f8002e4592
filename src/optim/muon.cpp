// Muon (Jordan and others, 2024) steps along the momentum with all its singular values set to about 1, so that rare
// directions count as much as common ones. A Newton-Schulz iteration gets there by matrix products alone: it applies
// a s + b s^3 + c s^5 to every singular value s, and keeps the singular vectors.

#include "optim/muon.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

#include "core/snapshot.h"
#include "kernels/cpu/onednn.h"
#include "optim/adam.h"
#include "optim/group_optimizer.h"

namespace trainctl {
namespace {

/// The type in which bfloat16 matrices are multiplied. Without a unit for bfloat16, a CPU is far faster in float32.
at::ScalarType newton_schulz_type(const Tensor& matrix) {
  const bool lacks_unit = matrix.is_cpu() && kernels::onednn::bfloat_unit() == kernels::onednn::BfloatUnit::none;
  return lacks_unit ? at::kFloat : at::kBFloat16;
}

/// Every result is rounded to bfloat16, as in PyTorch, whichever type holds it.
Tensor orthogonalised(const Tensor& matrix, const Muon& settings) {
  const at::ScalarType type = newton_schulz_type(matrix);
  const auto rounded = [&](const Tensor& result) { return result.to(at::kBFloat16).to(type); };
  const double a = settings.ns_coefficients[0];
  const double b = settings.ns_coefficients[1];
  const double c = settings.ns_coefficients[2];

  // The wide form has the smaller Gram matrix.
  const bool is_tall = matrix.size(0) > matrix.size(1);
  Tensor x = (is_tall ? matrix.t() : matrix).to(at::kBFloat16);
  // The iteration diverges from singular values much above 1, and none exceeds the Frobenius norm.
  x = x.div(x.norm().clamp_min(settings.eps)).to(type);
  for (std::int64_t step = 0; step < settings.ns_steps; ++step) {
    const Tensor gram = rounded(x.mm(x.t()));
    const Tensor polynomial = rounded(at::addmm(gram, gram, gram, b, c));
    x = rounded(at::addmm(x, polynomial, x, a));
  }
  return is_tall ? x.t() : x;
}

/// Evens out the size of the update's elements over matrices of different shapes.
double lr_adjustment(const Parameter& parameter, MuonLrAdjustment kind) {
  auto outputs = static_cast<double>(parameter.weights.size(0));
  double inputs = static_cast<double>(parameter.weights.numel()) / outputs;
  if (parameter.is_transposed) std::swap(outputs, inputs);
  if (kind == MuonLrAdjustment::original) return std::sqrt(std::max(1.0, outputs / inputs));
  return 0.2 * std::sqrt(std::max(outputs, inputs));
}

class MuonOptimizer final : public GroupOptimizer {
 public:
  MuonOptimizer(const Muon& settings, const std::vector<Parameter>& parameters) : settings_(settings) {
    for (const Parameter& parameter : parameters) {
      entries_.push_back({parameter, at::zeros(parameter.weights.sizes(), parameter.weights.options())});
    }
  }

  void step(double lr, OptimizerStep& step) override {
    const at::NoGradGuard no_grad;
    const auto& [scale, is_skipped] = step.gate;
    for (const Entry& entry : entries_) {
      const Tensor& grad = entry.parameter.weights.grad();
      if (!grad.defined()) continue;
      // Only the device knows whether the step counts, so it is taken, and then undone.
      std::optional<Snapshot> before;
      if (is_skipped.defined()) before.emplace(std::vector{entry.parameter.weights, entry.momentum_buffer});
      update(entry, scale.defined() ? grad.mul(scale) : grad, lr);
      if (before) before->restore_if(is_skipped);
    }
  }

  NamedTensors state() const override {
    NamedTensors state;
    for (const Entry& entry : entries_) state[entry.parameter.name + ".momentum_buffer"] = entry.momentum_buffer;
    return state;
  }

 private:
  struct Entry {
    Parameter parameter;
    Tensor momentum_buffer;
  };

  void update(const Entry& entry, const Tensor& grad, double lr) const {
    const auto& [parameter, buffer] = entry;
    buffer.lerp_(grad, 1 - settings_.momentum);
    const Tensor direction = settings_.nesterov ? grad.lerp(buffer, settings_.momentum) : buffer;
    // A convolution is a matrix with a row for each filter.
    const Tensor change = orthogonalised(direction.flatten(1), settings_).reshape(direction.sizes());
    parameter.weights.mul_(1 - (lr * settings_.weight_decay));
    parameter.weights.add_(change, -lr * lr_adjustment(parameter, settings_.adjust_lr_fn));
  }

  const Muon& settings_;
  std::vector<Entry> entries_;
};

}  // namespace

void Muon::resolve(Checker& check) {
  if (ns_coefficients.size() != 3) {
    check.fail("ns_coefficients", "takes three numbers, not ", ns_coefficients.size(),
               "; write it like [3.4445, -4.775, 2.0315]");
  }
  if (adamw_betas.size() != 2) {
    check.fail("adamw_betas", "takes two numbers, not ", adamw_betas.size(), "; write it like [0.9, 0.95]");
  }
  const bool takes_adamw_rates = adjust_lr_fn == MuonLrAdjustment::match_rms_adamw;
  if (takes_adamw_rates && !check.given("lr")) lr = 1e-3;
  if (check.given("adamw_lr_ratio")) return;
  // Muon's usual rates are ten times too high for AdamW. A tenth of a rate that is low already would starve the head.
  constexpr double usual_adamw_lr = 2e-3;
  adamw_lr_ratio = takes_adamw_rates || lr <= usual_adamw_lr ? 1 : std::max(0.1, usual_adamw_lr / lr);
}

std::unique_ptr<GroupOptimizer> Muon::build(const std::vector<Parameter>& parameters) const {
  return std::make_unique<MuonOptimizer>(*this, parameters);
}

std::int64_t Muon::state_size(const Parameter& parameter) const { return parameter.weights.numel(); }

bool Muon::accepts(const Parameter& parameter, bool is_requested) const {
  const Tensor& weights = parameter.weights;
  if (weights.dim() < 2 || weights.numel() == 0) return false;
  // One input is a vector's shape, or that of a depthwise convolution, whose filters have nothing in common.
  return is_requested || (parameter.is_hidden_weight && weights.size(0) > 1 && weights.size(1) > 1);
}

Choice<OptimizerHparams> Muon::fallback() const {
  const auto adamw = std::make_shared<AdamW>();
  adamw->lr = lr * adamw_lr_ratio;
  adamw->betas = adamw_betas;
  adamw->weight_decay = weight_decay;
  Choice<OptimizerHparams> choice;
  choice.entries.push_back({std::string(AdamW::key), adamw});
  return choice;
}

}  // namespace trainctl
