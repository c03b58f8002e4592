#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "data/loading/feed.h"
#include "io/tabular/prediction_writer.h"
#include "recipe/device_request.h"

namespace trainctl {

struct PredictOptions {
  FeedSettings input;
  std::optional<DeviceRequest> device;
  std::optional<std::int64_t> batch_size;
  bool with_probabilities = false;
  // For whole images.
  std::optional<fs::path> masks;
  std::optional<fs::path> overlays;
  std::optional<double> threshold;
};

/// Whether its predictions are files of masks, which need a folder.
bool predicts_masks(const std::string& checkpoint);

/// Writes the result for each sample of `input`, as it goes.
void predict(const std::string& checkpoint, const fs::path& input, const PredictOptions& options,
             PredictionWriter& writer);

}  // namespace trainctl
