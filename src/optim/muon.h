#pragma once

#include <array>

#include "config/checker.h"
#include "optim/optimizer_hparams.h"

namespace trainctl {

enum class MuonLrAdjustment : std::uint8_t { original, match_rms_adamw };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<MuonLrAdjustment> = {"original", "match_rms_adamw"};

/// `torch.optim.Muon`, with AdamW for the parameters that it is not meant for.
struct Muon final : OptimizerHparams {
  static constexpr std::string_view key = "muon";
  static constexpr std::string_view summary =
      "Orthogonalised momentum for hidden matrices, and AdamW for embeddings, heads, norms and biases.";

  double momentum = 0.95;
  bool nesterov = true;
  std::vector<double> ns_coefficients = {3.4445, -4.775, 2.0315};
  std::int64_t ns_steps = 5;
  double eps = 1e-7;
  MuonLrAdjustment adjust_lr_fn = MuonLrAdjustment::original;
  double adamw_lr_ratio = 0.1;
  std::vector<double> adamw_betas = {0.9, 0.95};

  Muon() {
    lr = 0.02;
    weight_decay = 0.1;
  }

  void describe(Fields& f) override {
    f("lr", lr, "Learning rate.", {.min = 0, .fallback = "0.02, or 0.001 with match_rms_adamw"});
    f("weight_decay", weight_decay, "Muon and AdamW each shrink their weights by their rate times this.", {.min = 0});
    f("momentum", momentum, "Decay rate of the mean gradient.", {.min = 0, .below = 1});
    f("nesterov", nesterov, "Use Nesterov's momentum.");
    f("ns_coefficients", ns_coefficients, "a, b and c of the Newton-Schulz polynomial.", {.since = 2});
    f("ns_steps", ns_steps, "Newton-Schulz iterations.", {.min = 1, .max = 99, .since = 2});
    f("eps", eps, "The least norm that an update is divided by.", {.above = 0});
    f("adjust_lr_fn", adjust_lr_fn, "How a matrix's shape scales its rate. match_rms_adamw takes AdamW's rates.",
      {.since = 2});
    f("adamw_lr_ratio", adamw_lr_ratio, "AdamW's rate, as a multiple of lr.",
      {.min = 0, .fallback = "0.002 / lr within [0.1, 1], or 1 with match_rms_adamw", .since = 2});
    f("adamw_betas", adamw_betas, "AdamW's betas.", {.min = 0, .below = 1, .since = 2});
  }

  void resolve(Checker& check) override;

  std::unique_ptr<GroupOptimizer> build(const std::vector<Parameter>& parameters) const override;
  bool accepts(const Parameter& parameter, bool is_requested) const override;
  Choice<OptimizerHparams> fallback() const override;
  std::string_view fine_tuning_advice() const override { return "{adjust_lr_fn: match_rms_adamw, lr: 5e-5}"; }
};

}  // namespace trainctl
