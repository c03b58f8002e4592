#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace trainctl {

/// What a model and a checkpoint need to know about the data.
struct DataInfo {
  std::vector<std::int64_t> input_shape;  ///< Of one sample.
  std::int64_t num_classes = 0;
  std::vector<std::string> class_names;  ///< Empty when classes are only numbers.

  /// An input is (stored value / divisor - mean) / stddev, by channel. Empty lists mean 0 and 1.
  double divisor = 1;
  std::vector<double> mean;
  std::vector<double> stddev;
};

}  // namespace trainctl
