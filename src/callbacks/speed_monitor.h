#pragma once

#include "callbacks/callback_hparams.h"

namespace trainctl {

struct SpeedMonitor final : CallbackHparams {
  static constexpr std::string_view key = "speed_monitor";
  static constexpr std::string_view summary =
      "Logs samples a second as throughput/step and throughput/epoch, and wall_clock_train. Evaluation is left out.";

  std::int64_t window_size = 100;

  void describe(Fields& f) override {
    f("window_size", window_size, "Steps that throughput/step averages over.", {.min = 1});
  }
  std::unique_ptr<Callback> build(const std::vector<std::string>& metrics) const override;
};

}  // namespace trainctl
