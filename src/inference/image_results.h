#pragma once

#include "core/data_info.h"
#include "core/objective.h"
#include "inference/predict.h"

namespace trainctl {

/// Writes the masks and the overlays of whole images, under the images' own names.
class ImageResults {
 public:
  /// Throws, before anything is written, if a file would be replaced that `predict` did not write, or that is a
  /// result of the other kind.
  ImageResults(const ImagePredictor& predictor, const PredictOptions& options, const fs::path& input,
               std::span<const std::string> files);

  /// Returns the columns for the batch's images.
  PredictedColumns write(const Tensors& outputs, const Batch& batch) const;

 private:
  fs::path place_of(const std::string& image, const fs::path& folder, const std::string& ending) const;
  void require_free_places(std::span<const std::string> files) const;

  const ImagePredictor& predictor_;
  const PredictOptions& options_;
  fs::path root_;  ///< The folder that the images' names start from.
};

/// The ids of the input's file where it has them, and else those of the training data, or new ones.
CocoIds coco_ids_for(const TargetInfo& target, CocoIds of_input);

}  // namespace trainctl
