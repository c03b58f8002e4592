#pragma once

#include <algorithm>

#include "draft/draft.h"

namespace trainctl {

struct DenseData;

// What the drafts for masks and for boxes share.

struct DenseJob {
  std::string_view model;         ///< Its key.
  double flops_a_pixel = 0;       ///< Of training, with a ResNet-18.
  std::int64_t wanted_steps = 0;  ///< For a few hundred images.
  std::string_view metric;
};

/// Scales a typical image to sides that are multiples of 32.
std::vector<std::int64_t> sample_size_for(std::int64_t height, std::int64_t width, double scale);

/// Fills in the augmentation and the training, and says how long that should take. The data has its `image_size`.
void draft_dense_training(Draft& draft, DenseData& data, const DenseJob& job);

/// YAML under `val_dataset`. Keys without a value are left out.
std::string evaluation_yaml(std::string_view kind,
                            std::initializer_list<std::pair<std::string_view, std::optional<fs::path>>> keys);

inline std::int64_t median_of(std::vector<std::int64_t> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace trainctl
