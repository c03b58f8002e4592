#include "algorithms/kinds.h"
#include "algorithms/surgery.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {
namespace {

struct GhostBatchnorm final : AlgorithmHparams {
  static constexpr std::string_view key = "ghost_batchnorm";
  static constexpr std::string_view summary =
      "In training, normalises small groups of samples, each by its own statistics.";

  std::int64_t ghost_batch_size = 32;

  void describe(Fields& f) override {
    f("ghost_batch_size", ghost_batch_size, "The most samples in a group.", {.min = 1});
  }

  std::string_view conflict_with_synced_norms() const override {
    return "sync_batch_norm is its opposite; remove one of them";
  }

  void rewrite(Model& model, RandomKey /*key*/) const override {
    std::int64_t count = 0;
    for (const Site& site : surgery_sites(model)) {
      if (auto* norm = site.as<BatchNorm>()) {
        norm->group_size = ghost_batch_size;
        ++count;
      }
    }
    note_surgery(model, "GhostBatchNorm/num_new_modules", count);
  }
};

}  // namespace

Kind algorithms::ghost_batchnorm() { return kind<GhostBatchnorm>(); }

}  // namespace trainctl
