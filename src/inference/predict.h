#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "data/loading/feed.h"
#include "recipe/device_request.h"

namespace trainctl {

struct PredictOptions {
  FeedSettings input;
  std::optional<DeviceRequest> device;
  std::optional<std::int64_t> batch_size;
  std::vector<std::string> text_columns;  ///< In place of the training data's.
  bool as_json_lines = false;
  bool with_probabilities = false;
};

/// Writes a line for each sample of `input`, as it goes.
void predict(const std::string& checkpoint, const fs::path& input, const PredictOptions& options, ByteSink& output);

}  // namespace trainctl
