#pragma once

#include <cmath>
#include <numbers>

#include "optim/scheduler.h"

namespace trainctl {

/// Falls from 1 at progress 0 to `alpha_f` at progress 1.
inline double half_cosine(double progress, double alpha_f) {
  return std::lerp(alpha_f, 1.0, (1 + std::cos(std::numbers::pi * progress)) / 2);
}

/// A curve that ends at `alpha_f` at `t_max`, and stays there.
struct Decay : Scheduler {
  Time t_max = 1_dur;
  double alpha_f = 0;

  void describe(Fields& f) override {
    f("t_max", t_max, "When the decay ends.");
    f("alpha_f", alpha_f, "Final multiplier.", {.min = 0});
  }
  double multiplier(const Moment& now) const override { return curve(now.progress(0_ba, t_max)); }
  virtual double curve(double progress) const = 0;
};

/// A linear rise from 0 to where the curve starts, and then the curve.
template <class Curve>
struct WithWarmup : Curve {
  Time t_warmup;

  void describe(Fields& f) override {
    f.required("t_warmup", t_warmup, "Length of the warm-up.");
    Curve::describe(f);
  }
  double multiplier(const Moment& now) const override {
    return now.warmed_up(t_warmup) * this->curve(now.progress(t_warmup, this->t_max));
  }
};

struct LinearDecay : Decay {
  static constexpr std::string_view key = "linear_decay";
  static constexpr std::string_view summary = "A straight line from alpha_i to alpha_f.";

  double alpha_i = 1;

  void describe(Fields& f) override {
    f("alpha_i", alpha_i, "Initial multiplier.", {.min = 0});
    Decay::describe(f);
  }
  double curve(double progress) const override { return std::lerp(alpha_i, alpha_f, progress); }
};

struct LinearDecayWithWarmup final : WithWarmup<LinearDecay> {
  static constexpr std::string_view key = "linear_decay_with_warmup";
  static constexpr std::string_view summary = "linear_decay, after a linear warm-up from 0.";
};

struct CosineDecay : Decay {
  static constexpr std::string_view key = "cosine_decay";
  static constexpr std::string_view summary = "Half a cosine wave from 1 to alpha_f.";

  double curve(double progress) const override { return half_cosine(progress, alpha_f); }
};

struct CosineDecayWithWarmup final : WithWarmup<CosineDecay> {
  static constexpr std::string_view key = "cosine_decay_with_warmup";
  static constexpr std::string_view summary = "cosine_decay, after a linear warm-up from 0.";
};

struct PolynomialDecay final : Decay {
  static constexpr std::string_view key = "polynomial";
  static constexpr std::string_view summary = "From 1 to alpha_f, by a power of the time that is left.";

  double power = 1;

  void describe(Fields& f) override {
    f.required("power", power, "The exponent.", {.min = 0});
    Decay::describe(f);
  }
  double curve(double progress) const override { return std::lerp(alpha_f, 1.0, std::pow(1 - progress, power)); }
};

struct ExponentialDecay final : Scheduler {
  static constexpr std::string_view key = "exponential";
  static constexpr std::string_view summary = "Shrinks smoothly, by gamma in every period.";

  double gamma = 1;
  Time decay_period = 1_ep;

  void describe(Fields& f) override {
    f.required("gamma", gamma, "Factor for each period.", {.min = 0});
    f("decay_period", decay_period, "Length of a period.");
  }
  double multiplier(const Moment& now) const override {
    return std::pow(gamma, now.periods_of("decay_period", decay_period));
  }
};

}  // namespace trainctl
