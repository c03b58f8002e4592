#pragma once

#include "data/dense/dense_augmentation.h"
#include "data/dense/image_view.h"

namespace trainctl {

/// The view of a training sample. `classes` is the image's mask, or undefined.
ImageView augmented_view(std::int64_t width, std::int64_t height, const Tensor& classes, const DataInfo& info,
                         const DenseAugmentation& augmentation, RandomKey key);

/// Where an image of this length starts, at random, so that it covers the sample's side or lies within it.
std::int64_t random_start(std::int64_t length, std::int64_t side, RandomKey key);

}  // namespace trainctl
