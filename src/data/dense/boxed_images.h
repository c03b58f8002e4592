#pragma once

#include <functional>

#include "core/dataset.h"
#include "data/annotations/box_annotations.h"
#include "data/dense/image_view.h"

namespace trainctl {

class ImageFiles;

inline constexpr std::string_view detection_objective = "detection";

struct BoxAugmentation {
  std::function<ImageView(const AnnotatedImage& image, const DataInfo& info, RandomKey key)> draw_view;
  ColourJitter jitter;
  /// Whether a cropped box stays if its centre is shown, as in SSD. Otherwise a quarter of it must be.
  bool keeps_by_centre = false;
};

/// The targets of a new model, or else `trained`, to whose classes the boxes' labels are then changed.
TargetInfo box_targets(BoxAnnotations& annotations, const TargetInfo* trained);

std::vector<std::string> files_of(const std::vector<AnnotatedImage>& images);

/// A batch's targets are [samples, boxes, BoxRow::length].
std::shared_ptr<const Dataset> boxed_images(std::vector<AnnotatedImage> images, std::shared_ptr<const ImageFiles> files,
                                            TargetInfo target, BoxAugmentation augmentation);

}  // namespace trainctl
