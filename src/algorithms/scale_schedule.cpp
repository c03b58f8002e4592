#include "algorithms/algorithm_hparams.h"
#include "algorithms/kinds.h"

namespace trainctl {
namespace {

struct ScaleSchedule final : AlgorithmHparams {
  static constexpr std::string_view key = "scale_schedule";
  static constexpr std::string_view summary = "The older way to set scale_schedule_ratio.";

  double ratio = 1;

  void describe(Fields& f) override { f("ratio", ratio, "Replaces scale_schedule_ratio.", {.above = 0}); }
  std::optional<double> schedule_ratio() const override { return ratio; }
};

}  // namespace

Kind algorithms::scale_schedule() { return kind<ScaleSchedule>(); }

}  // namespace trainctl
