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
  std::optional<fs::path> pipe;  ///< Then the input's path only says where its copy may be kept.
  bool streams = false;          ///< Whether a pipe's lines are answered as they arrive.
  std::optional<DeviceRequest> device;
  std::optional<std::int64_t> batch_size;
  bool with_probabilities = false;
  std::optional<std::string> output;  ///< Of a model that names them.
  bool wants_arrays = false;
  std::optional<double> threshold;
  // For whole images.
  std::optional<fs::path> masks;
  std::optional<fs::path> overlays;
};

struct StoredRun;

/// It reads the checkpoint when it is first asked for something.
class Predictor {
 public:
  explicit Predictor(std::string checkpoint);
  ~Predictor();

  /// Whether its predictions are files of masks, which need a folder.
  bool predicts_masks();
  bool has_named_outputs();

  /// Writes the result for each sample of `input`, as it goes.
  void predict(const fs::path& input, const PredictOptions& options, PredictionWriter& writer);

 private:
  const StoredRun& stored();

  std::string checkpoint_;
  std::unique_ptr<StoredRun> stored_;
};

}  // namespace trainctl
