// Muon (Jordan and others, 2024) steps along the momentum with all its singular values set to about 1, so that rare
// directions count as much as common ones. A Newton-Schulz iteration gets there by matrix products alone: it applies
// a s + b s^3 + c s^5 to every singular value s, and keeps the singular vectors.

#include "optim/muon.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/addmm.h>

#include <algorithm>
#include <cmath>

#include "core/snapshot.h"
#include "distributed/comm/row_collectives.h"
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
  const Tensor& weights = parameter.weights;
  auto outputs = static_cast<double>(parameter.shard.is_part() ? parameter.shard.total_rows : weights.size(0));
  double inputs = static_cast<double>(weights.numel()) / static_cast<double>(weights.size(0));
  if (parameter.is_transposed) std::swap(outputs, inputs);
  if (kind == MuonLrAdjustment::original) return std::sqrt(std::max(1.0, outputs / inputs));
  return 0.2 * std::sqrt(std::max(outputs, inputs));
}

/// The iteration starts and ends in bfloat16, so ranks lose nothing by sending that.
Tensor new_message(const Parameter& parameter) {
  std::vector<std::int64_t> shape = parameter.weights.sizes().vec();
  shape[0] = parameter.shard.total_rows;
  return parameter.weights.new_empty(shape, parameter.weights.options().dtype(at::kBFloat16));
}

/// From every rank's rows.
Tensor whole(const Parameter& parameter, const Tensor& rows) {
  if (!parameter.shard.is_part()) return rows;
  const Tensor all = new_message(parameter);
  parameter.shard.of(all).copy_(rows);
  dist::all_gather_rows(parameter.ranks, {&all, 1})();
  return all;
}

/// What that rank has as `own`.
Tensor from_rank(int rank, const Parameter& parameter, const Tensor& own) {
  if (!parameter.shard.is_part()) return own;
  const Tensor message = new_message(parameter);
  if (rank == parameter.ranks.rank()) message.copy_(own);
  parameter.ranks.broadcast(rank, message.view(at::kByte))();
  return message;
}

class MuonOptimizer final : public GroupOptimizer {
 public:
  MuonOptimizer(const Muon& settings, const std::vector<Parameter>& parameters) : settings_(settings) {
    for (const Parameter& parameter : parameters) entries_.push_back({parameter, parameter.new_state()});
  }

  void step(double lr, OptimizerStep& step) override {
    const at::NoGradGuard no_grad;
    std::vector<Entry> round;
    for (const Entry& entry : entries_) {
      const Parameter& parameter = entry.parameter;
      if (!parameter.weights.grad().defined()) continue;
      if (!parameter.shard.is_part()) {
        update({entry}, step.gate, lr);
        continue;
      }
      round.push_back(entry);
      if (std::ssize(round) == parameter.shard.count) update(std::exchange(round, {}), step.gate, lr);
    }
    if (!round.empty()) update(round, step.gate, lr);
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

  /// The iteration needs a whole matrix. So under ZeRO the ranks take one each, and then send each other the results.
  void update(const std::vector<Entry>& round, const StepGate& gate, double lr) const {
    // Only the device knows whether the step counts, so it is taken, and then undone.
    std::optional<Snapshot> before;
    if (gate.is_skipped.defined()) before.emplace(changed_by(round));
    const dist::Group& ranks = round[0].parameter.ranks;
    Tensor own;
    for (int rank = 0; const Entry& entry : round) {
      const Tensor direction = whole(entry.parameter, advance_momentum(entry, gate.scale));
      if (rank++ == ranks.rank()) own = direction;
    }
    // A convolution is a matrix with a row for each filter.
    if (own.defined()) own = orthogonalised(own.flatten(1), settings_).reshape(own.sizes());
    for (int rank = 0; const Entry& entry : round) {
      const Parameter& parameter = entry.parameter;
      const Tensor change = parameter.shard.of(from_rank(rank++, parameter, own));
      const Tensor weights = parameter.own_weights();
      weights.mul_(1 - (lr * settings_.weight_decay));
      weights.add_(change, -lr * lr_adjustment(parameter, settings_.adjust_lr_fn));
    }
    if (before) before->restore_if(gate.is_skipped);
  }

  static std::vector<Tensor> changed_by(const std::vector<Entry>& round) {
    std::vector<Tensor> tensors;
    for (const auto& [parameter, buffer] : round) tensors.insert(tensors.end(), {parameter.own_weights(), buffer});
    return tensors;
  }

  /// Returns the direction of the step.
  Tensor advance_momentum(const Entry& entry, const Tensor& scale) const {
    const auto& [parameter, buffer] = entry;
    const Tensor grad = scale.defined() ? parameter.own_gradient().mul(scale) : parameter.own_gradient();
    buffer.lerp_(grad, 1 - settings_.momentum);
    return settings_.nesterov ? grad.lerp(buffer, settings_.momentum) : buffer;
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
