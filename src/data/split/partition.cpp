#include "data/split/partition.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "data/split/key_index.h"
#include "data/split/union_find.h"

namespace trainctl {
namespace {

/// Samples that go to one side together. It is known by its first.
struct Cluster {
  std::size_t first = 0;
  std::int64_t size = 0;
  std::int64_t label = 0;
};

/// For each sample, the first of its cluster: a union-find over copies and groups.
std::vector<std::size_t> find_clusters(const Population& samples) {
  std::vector<std::size_t> roots = samples.originals;
  if (roots.empty()) {
    roots.resize(samples.size);
    std::iota(roots.begin(), roots.end(), 0);
  }
  KeyIndex first_of_group(samples.groups.size());
  for (std::size_t i = 0; i < samples.groups.size(); ++i) {
    if (samples.groups[i] == 0) continue;
    const std::size_t own = find_root(roots, i);
    const std::size_t other = find_root(roots, first_of_group.find_or_add(samples.groups[i], i));
    roots[std::max(own, other)] = std::min(own, other);
  }
  for (std::size_t i = 0; i < roots.size(); ++i) roots[i] = find_root(roots, i);
  return roots;
}

class Partition {
 public:
  Partition(const Population& samples, const SplitSettings& settings, const PriorSplit& prior)
      : samples_(samples),
        settings_(settings),
        prior_(prior),
        roots_(find_clusters(samples)),
        sides_(samples.size, Side::unseen) {
    const std::vector<Side>& known = prior.known.sides;
    for (std::size_t i = 0; i < known.size(); ++i) sides_[roots_[i]] = std::max(sides_[roots_[i]], known[i]);
  }

  std::vector<Side> at_random(RandomKey key) {
    const double share = share_of(settings_);
    const auto held = static_cast<double>(std::ranges::count(of_each_sample(), Side::held_out));
    const double wanted = share * static_cast<double>(samples_.size);
    if (!prior_.known.may_hold_out_new(held / wanted)) std::ranges::replace(sides_, Side::unseen, Side::trained);

    const SplitSettings& before = prior_.split;
    if (settings_.folds > 0 && (settings_.folds != before.folds || settings_.fold != before.fold)) {
      std::ranges::replace(sides_, Side::held_out, Side::unseen);
      take_fold(shuffled_clusters(Side::unseen, key));
    } else {
      if (share < share_of(before)) take_share(shuffled_clusters(Side::held_out, key), share / share_of(before));
      take_share(shuffled_clusters(Side::unseen, key), share);
    }
    return of_each_sample();
  }

  /// With K folds there are K + 1 periods, and each fold trains on those before its own.
  std::vector<Side> by_time() {
    const std::vector<double>& times = samples_.times;
    std::vector<double> sorted = times;
    std::ranges::sort(sorted);
    const auto fold = static_cast<double>(settings_.fold);
    const auto periods = static_cast<double>(settings_.folds + 1);
    const bool has_folds = settings_.folds > 0;
    const double begin =
        std::max(time_at(sorted, has_folds ? fold / periods : 1 - settings_.fraction), earliest_safe());
    const double end = has_folds ? time_at(sorted, (fold + 1) / periods) : never;

    for (std::size_t i = 0; i < times.size(); ++i) {
      if (times[i] < begin) sides_[roots_[i]] = Side::trained;
    }
    std::vector<Side> sides(times.size(), Side::unseen);
    for (std::size_t i = 0; i < times.size(); ++i) {
      if (times[i] < begin) {
        sides[i] = Side::trained;
      } else if (times[i] < end && sides_[roots_[i]] != Side::trained) {
        sides[i] = Side::held_out;
      }
    }
    return sides;
  }

 private:
  static constexpr double never = std::numeric_limits<double>::infinity();

  static double share_of(const SplitSettings& settings) {
    return settings.folds > 0 ? 1 / static_cast<double>(settings.folds) : settings.fraction;
  }

  /// The time that comes closest to having this share of the samples before it. Equal times are not parted.
  static double time_at(const std::vector<double>& sorted, double share) {
    const auto cut = sorted.begin() + std::llround(share * static_cast<double>(sorted.size()));
    if (cut == sorted.end()) return never;
    const auto [first, last] = std::ranges::equal_range(sorted, *cut);
    const bool rounds_up = last != sorted.end() && (first == sorted.begin() || last - cut < cut - first);
    return rounds_up ? *last : *first;
  }

  /// After all that has been trained on.
  double earliest_safe() const {
    const Recognition& known = prior_.known;
    double after_trained = -never;
    double first_held_out = never;
    for (std::size_t i = 0; i < known.sides.size(); ++i) {
      const double time = samples_.times[i];
      // A later copy of a trained sample does not show how far training went.
      const bool is_original = samples_.originals.empty() || samples_.originals[i] == i;
      if (known.sides[i] == Side::trained && is_original) {
        after_trained = std::max(after_trained, std::nextafter(time, never));
      }
      if (known.sides[i] == Side::held_out) first_held_out = std::min(first_held_out, time);
    }
    return known.removed_trained > 0 && first_held_out < never ? std::max(after_trained, first_held_out)
                                                               : after_trained;
  }

  std::vector<Side> of_each_sample() const {
    std::vector<Side> sides(roots_.size());
    std::ranges::transform(roots_, sides.begin(), [&](std::size_t root) { return sides_[root]; });
    return sides;
  }

  /// Those that have this side, class by class.
  std::vector<Cluster> shuffled_clusters(Side side, RandomKey key) const {
    std::vector<std::int64_t> sizes(roots_.size());
    for (const std::size_t root : roots_) ++sizes[root];
    std::vector<std::int64_t> order;
    for (std::size_t i = 0; i < roots_.size(); ++i) {
      if (roots_[i] == i && sides_[i] == side) order.push_back(static_cast<std::int64_t>(i));
    }
    key.shuffle(order);
    std::vector<Cluster> clusters(order.size());
    std::ranges::transform(order, clusters.begin(), [&](std::int64_t index) {
      const auto first = static_cast<std::size_t>(index);
      return Cluster{.first = first, .size = sizes[first], .label = samples_.label(first)};
    });
    std::ranges::stable_sort(clusters, {}, &Cluster::label);
    return clusters;
  }

  /// Takes a cluster whenever the share that is taken falls behind.
  void take_share(const std::vector<Cluster>& clusters, double share) {
    std::int64_t seen = 0;
    std::int64_t held = 0;
    for (const auto& [first, size, label] : clusters) {
      seen += size;
      const bool is_taken = held + ((size - 1) / 2) < std::llround(static_cast<double>(seen) * share);
      sides_[first] = is_taken ? Side::held_out : Side::trained;
      if (is_taken) held += size;
    }
  }

  /// Deals each cluster to the emptiest fold.
  void take_fold(const std::vector<Cluster>& clusters) {
    std::vector<std::int64_t> sizes(static_cast<std::size_t>(settings_.folds));
    for (const auto& [first, size, label] : clusters) {
      const auto emptiest = std::ranges::min_element(sizes);
      *emptiest += size;
      sides_[first] = emptiest - sizes.begin() + 1 == settings_.fold ? Side::held_out : Side::trained;
    }
  }

  const Population& samples_;
  const SplitSettings& settings_;
  const PriorSplit& prior_;
  std::vector<std::size_t> roots_;
  std::vector<Side> sides_;  ///< Of each cluster, at its first sample.
};

}  // namespace

std::vector<Side> partition(const Population& samples, const SplitSettings& settings, const PriorSplit& prior,
                            RandomKey key) {
  Partition parts(samples, settings, prior);
  return samples.times.empty() ? parts.at_random(key) : parts.by_time();
}

}  // namespace trainctl
