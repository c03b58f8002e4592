#include "algorithms/algorithm_hparams.h"
#include "algorithms/kinds.h"
#include "base/log.h"
#include "core/hooks.h"

namespace trainctl {
namespace {

struct ChannelsLast final : AlgorithmHparams {
  static constexpr std::string_view key = "channels_last";
  static constexpr std::string_view summary = "No effect: convolutions always run with the channels last in memory.";

  std::unique_ptr<Algorithm> build(const AlgorithmSite& /*site*/) const override {
    log::info("channels_last has nothing to do: convolutions always run in that layout");
    return nullptr;
  }
};

}  // namespace

Kind algorithms::channels_last() { return kind<ChannelsLast>(); }

}  // namespace trainctl
