#include "algorithms/draws.h"

#include <algorithm>
#include <numeric>

namespace trainctl {

/// Marsaglia and Tsang's method (2000). For a small shape the draw itself would underflow.
double Draws::log_of_gamma_draw(double shape) {
  if (shape < 1) {
    const double shrinking = std::log(1 - uniform()) / shape;
    return shrinking + log_of_gamma_draw(shape + 1);
  }
  const double d = shape - (1.0 / 3);
  for (;;) {
    const double x = key_.normal(count_++);
    const double v = std::pow(1 + (x / std::sqrt(9 * d)), 3);
    if (v > 0 && std::log(1 - uniform()) < (x * x / 2) + (d * (1 - v + std::log(v)))) return std::log(d * v);
  }
}

std::vector<double> Draws::dirichlet(double alpha, std::int64_t size) {
  std::vector<double> shares(static_cast<std::size_t>(size));
  for (double& share : shares) share = log_of_gamma_draw(alpha);
  const double largest = std::ranges::max(shares);
  for (double& share : shares) share = std::exp(share - largest);
  const double sum = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share /= sum;
  return shares;
}

std::vector<std::int64_t> Draws::permutation(std::int64_t size) {
  std::vector<std::int64_t> order(static_cast<std::size_t>(size));
  std::iota(order.begin(), order.end(), 0);
  key_.with(count_++).shuffle(order);
  return order;
}

std::vector<std::int64_t> Draws::subset(std::int64_t size, std::int64_t count) {
  std::vector<std::int64_t> chosen = permutation(size);
  chosen.resize(static_cast<std::size_t>(count));
  std::ranges::sort(chosen);
  return chosen;
}

}  // namespace trainctl
