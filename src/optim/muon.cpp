// Muon (Jordan and others, 2024) steps along the momentum with all its singular values set to about 1, so that rare
// directions count as much as common ones. A Newton-Schulz iteration gets there by matrix products alone.

#include "optim/muon.h"

#include <ATen/Parallel.h>
#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <cmath>

#include "core/snapshot.h"
#include "distributed/comm/row_collectives.h"
#include "kernels/cpu/threads.h"
#include "kernels/newton_schulz.h"
#include "optim/adam.h"
#include "optim/group_optimizer.h"

namespace trainctl {
namespace {

kernels::NewtonSchulz iteration_of(const Muon& settings) {
  return {.a = settings.ns_coefficients[0],
          .b = settings.ns_coefficients[1],
          .c = settings.ns_coefficients[2],
          .steps = settings.ns_steps,
          .eps = settings.eps};
}

/// The iteration's work is about proportional to this.
std::int64_t cost_of(const Tensor& weights) {
  return weights.numel() * std::min(weights.size(0), weights.numel() / weights.size(0));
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
    std::vector<Entry> unsharded;
    std::vector<Entry> round;
    for (const Entry& entry : entries_) {
      const Parameter& parameter = entry.parameter;
      if (!parameter.weights.grad().defined()) continue;
      if (!parameter.shard.is_part()) {
        unsharded.push_back(entry);
        continue;
      }
      round.push_back(entry);
      if (std::ssize(round) == parameter.shard.count) update(std::exchange(round, {}), step.gate, lr);
    }
    if (!round.empty()) update(round, step.gate, lr);
    update_unsharded(unsharded, step.gate, lr);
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

  /// A thread does a small matrix alone, in its own cache and without waiting. All threads share a larger one.
  void update_unsharded(const std::vector<Entry>& entries, const StepGate& gate, double lr) const {
    constexpr std::int64_t most_for_a_thread = 1 << 17;
    const int threads = at::get_num_threads();
    std::int64_t total_cost = 0;
    for (const Entry& entry : entries) total_cost += cost_of(entry.parameter.weights);
    std::vector<Entry> small;
    for (const Entry& entry : entries) {
      const Tensor& weights = entry.parameter.weights;
      if (weights.is_cpu() && weights.numel() <= most_for_a_thread && threads * cost_of(weights) <= total_cost) {
        small.push_back(entry);
      } else {
        update({entry}, gate, lr);
      }
    }
    if (small.empty()) return;
    kernels::run_pieces(threads, std::ssize(small), 1, [&](kernels::Part part) {
      const at::NoGradGuard no_grad;
      update({small[static_cast<std::size_t>(part.begin)]}, gate, lr);
    });
  }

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
    if (own.defined()) own = kernels::orthogonalised(own.flatten(1), iteration_of(settings_)).reshape(own.sizes());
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
