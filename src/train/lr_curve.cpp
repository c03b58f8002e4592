// The loss of a range test is flat, then falls into a valley, and then rises. The steepest slope and the lowest point
// both move by a factor of ten with the noise of a few batches. The valley's walls do not, since they are steep. So the
// valley is measured at half its depth, and the suggestion is its middle on a logarithmic axis. It is kept to a tenth
// of the far wall's rate, because a rate takes several steps to show its harm.
#include "train/lr_curve.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <span>

namespace trainctl {
namespace {

constexpr std::size_t smoothing_window = 5;
/// The first steps, whose rates are too low to change the loss much.
constexpr std::size_t baseline_steps = 24;

using Losses = std::span<const double>;

Losses first_losses(Losses losses, std::size_t count) { return losses.first(std::min(count, losses.size())); }

double mean_loss(Losses losses) {
  return std::accumulate(losses.begin(), losses.end(), 0.0) / static_cast<double>(losses.size());
}

double median_loss(Losses losses) {
  std::vector<double> sorted(losses.begin(), losses.end());
  std::ranges::sort(sorted);
  return std::midpoint(sorted[(sorted.size() - 1) / 2], sorted[sorted.size() / 2]);
}

/// The standard deviation from batch to batch. It comes from the differences of neighbours, which a trend hardly moves.
double batch_noise(Losses losses) {
  if (losses.size() < 2) return 0;
  double sum = 0;
  for (std::size_t i = 1; i < losses.size(); ++i) sum += std::abs(losses[i] - losses[i - 1]);
  return sum / static_cast<double>(losses.size() - 1) / (2 * std::numbers::inv_sqrtpi);
}

std::vector<double> over_windows(Losses losses, double (*statistic)(Losses)) {
  constexpr std::size_t reach = smoothing_window / 2;
  std::vector<double> results(losses.size());
  for (std::size_t i = 0; i < losses.size(); ++i) {
    results[i] = statistic(first_losses(losses, i + reach + 1).subspan(i - std::min(i, reach)));
  }
  return results;
}

}  // namespace

std::vector<double> LrCurve::smoothed() const { return over_windows(over_windows(losses, median_loss), mean_loss); }

double LrCurve::ceiling() const {
  const Losses baseline = first_losses(losses, baseline_steps);
  const double start = mean_loss(baseline);
  // It is no multiple of the loss, which may be negative.
  return start + std::max(std::abs(start) / 2, 4 * batch_noise(baseline));
}

bool LrCurve::has_blown_up() const {
  if (has_diverged) return true;
  return losses.size() > baseline_steps && median_loss(Losses(losses).last(smoothing_window)) > ceiling();
}

LrCurve::Verdict LrCurve::verdict() const {
  const std::vector<double> smooth = smoothed();
  const auto lowest = static_cast<std::size_t>(std::ranges::min_element(smooth) - smooth.begin());
  const double start = mean_loss(first_losses(smooth, std::clamp<std::size_t>(lowest / 2, 1, baseline_steps)));
  const double depth = start - smooth[lowest];
  const double noise = batch_noise(first_losses(losses, std::max(lowest + 1, baseline_steps)));
  // Two deviations of a batch are over four of the smoothed loss.
  if (depth <= std::max(2 * noise, 1e-3 * std::abs(start))) return {.shape = Shape::never_falls};

  const double half_depth = start - (depth / 2);
  std::size_t first = lowest;
  while (first > 0 && smooth[first - 1] < half_depth) --first;
  std::size_t last = lowest;
  while (last + 1 < smooth.size() && smooth[last + 1] < half_depth) ++last;
  if (last + 1 == smooth.size() && !has_blown_up()) return {.shape = Shape::never_rises};
  const double middle = std::sqrt(rates[first] * rates[last]);
  return {.shape = Shape::valley, .suggested_lr = std::min(middle, rates[last] / 10)};
}

}  // namespace trainctl
