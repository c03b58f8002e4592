#pragma once

#include <vector>

namespace trainctl {

/// The published means and deviations of a data set's red, green and blue, whose values go from 0 to 1.
struct ChannelStatistics {
  std::vector<double> mean;
  std::vector<double> stddev;
};

inline ChannelStatistics cifar10_statistics() { return {{0.4914, 0.4822, 0.4465}, {0.247, 0.243, 0.261}}; }
inline ChannelStatistics cifar100_statistics() { return {{0.5071, 0.4867, 0.4408}, {0.2675, 0.2565, 0.2761}}; }
inline ChannelStatistics imagenet_statistics() { return {{0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}}; }

}  // namespace trainctl
