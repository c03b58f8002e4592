#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/assets.h"
#include "core/batch.h"
#include "core/metrics.h"
#include "io/tabular/predicted_column.h"

namespace trainctl {

class Algorithm;
struct Context;
struct Metric;
struct Model;
struct TargetInfo;
struct Teacher;

/// A batch's outputs and targets, as metrics take them.
struct Scored {
  Tensor outputs;  ///< [targets, classes] for classes, and otherwise of the targets' shape.
  Tensor targets;
  double count = 0;  ///< Of the targets that count.
  /// The sum of a loss that the model computes, and its number of terms.
  double own_loss = 0;
  double own_count = 0;
  NamedTensors named;         ///< What else its metrics need, on the host.
  std::vector<Scored> parts;  ///< For each of several heads, or each number that a model returns.
};

/// The metric that a threshold is chosen for.
enum class ThresholdRule : std::uint8_t { f1, balanced_accuracy, accuracy };

/// What metrics must know of the targets.
struct MetricOptions {
  std::int64_t classes = 0;         ///< Of a classification.
  std::int64_t positive_class = 1;  ///< Of two.
  std::int64_t class_named_1 = 1;
  double threshold = 0.5;            ///< The probability above which a label is predicted.
  std::int64_t threshold_class = 1;  ///< Of two classes, the one whose probability that is.
  std::optional<ThresholdRule> threshold_rule;
  std::vector<double> quantiles;
  double scale = 1;  ///< From standardised targets to their own units.
  std::vector<std::string> tags;
  std::vector<std::string> class_names;    ///< Of pixels or boxes.
  std::optional<std::int64_t> background;  ///< The class of pixels that Dice leaves out.
  std::vector<MetricOptions> parts;        ///< As in Scored.
};

/// The metric that holds a threshold, so that checkpoints store it with the scores that it gave.
inline constexpr std::string_view threshold_metric = "Threshold";

/// What validation has settled for an objective.
struct Calibration {
  std::int64_t positive_class = 1;
  Numbers metrics;  ///< By their bare names.
};

/// A loss that sets a batch's samples against each other, over all its microbatches and ranks.
class WholeBatchLoss {
 public:
  virtual ~WholeBatchLoss() = default;

  /// What it must know of each sample besides its output: a row of int64, on the host.
  virtual Tensor keys_of(const Batch& batch) const = 0;
  /// The part of the sum that belongs to the samples from `begin` to `end`, given the outputs and keys of all.
  virtual Tensor summed_loss_among(const Tensor& outputs, const Tensor& keys, std::int64_t begin,
                                   std::int64_t end) const = 0;
};

/// Predicts for whole images, with results that a table alone cannot hold.
class ImagePredictor {
 public:
  struct Request {
    bool draws = false;
    std::optional<double> threshold;
  };
  /// Each list has an entry for each image, or is empty.
  struct Result {
    std::vector<PredictedColumn> columns;
    std::vector<std::string> masks;     ///< The bytes of files.
    std::vector<std::string> pictures;  ///< PNG files with the result drawn on the image.
  };

  virtual ~ImagePredictor() = default;

  /// How the names of the masks' files end. Empty if there are none.
  virtual std::string mask_ending() const { return ""; }
  /// Without outputs, it gives the columns for no images. Throws BadKey for a request that does not suit it.
  virtual Result predict_images(const Tensors& outputs, const Batch& batch, const Request& request) const = 0;
};

/// The name of an objective's state in a checkpoint.
inline constexpr const char* objective_state = "objective";

/// What a model is trained for. The loss is a sum, divided once by the caller, so that batch sizes do not matter.
class Objective {
 public:
  virtual ~Objective() = default;

  /// What `summed_loss` is divided by: the number of its terms, or their total weight.
  virtual double count_targets(const Batch& batch) const = 0;
  virtual Tensor summed_loss(const Tensors& outputs, const Batch& batch) const = 0;
  /// Then changing the targets or the outputs afterwards does not change the loss.
  virtual bool takes_loss_from_model() const { return false; }

  virtual bool weighs_samples() const { return false; }
  /// The names of what each step logs beside its loss, and their means over a batch.
  virtual std::vector<std::string> scalar_names() const { return {}; }
  virtual Tensors scalars(const Tensors& /*outputs*/, const Batch& /*batch*/) const { return {}; }

  /// Null if a sample's loss depends on that sample alone. Otherwise training uses this in place of `summed_loss`.
  virtual const WholeBatchLoss* whole_batch_loss() const { return nullptr; }

  /// Whether `run_model` does more than one pass over the batch as it is. Then the model cannot be cut into stages.
  virtual bool runs_model_itself() const { return false; }
  /// Whether the number of those passes depends on the samples, and so differs between ranks.
  virtual bool runs_model_unevenly() const { return false; }
  /// The outputs that the loss and the metrics are given.
  virtual Tensors run_model(const Model& model, const Batch& batch, const Context& context) const;
  /// Whether the loss and the metrics are sums over tokens, so that they can take the logits in chunks.
  virtual bool scores_each_token() const { return false; }
  virtual bool allows_dropout() const { return true; }
  /// What keeps its state beside the model, for checkpoints to store. Null if it has none.
  virtual std::unique_ptr<Algorithm> state_keeper() const;
  /// The frozen model that its settings name, for training. Throws BadKey if that does not suit it.
  virtual void take_teacher(const std::shared_ptr<const Teacher>& /*teacher*/) {}

  virtual void calibrate(const Calibration& /*calibration*/) {}
  /// For `predict --threshold`. False if it has no use for one.
  virtual bool set_threshold(double /*threshold*/) { return false; }

  /// The first is the one that a run is judged by.
  virtual std::vector<const Metric*> metrics() const = 0;
  /// Those for evaluation data, whose targets need not be laid out as the training data's are.
  virtual std::vector<const Metric*> metrics_for(const TargetInfo& /*target*/) const { return metrics(); }
  /// Those that `compute_training_metrics` reports. Their state, once summarised, must be single sums.
  virtual std::vector<const Metric*> training_metrics() const { return {metrics().front()}; }
  virtual MetricOptions metric_options() const { return {}; }
  virtual Scored score(const Tensors& outputs, const Batch& batch) const = 0;

  /// Without outputs, it gives the columns for no samples.
  virtual std::vector<PredictedColumn> predict(const Tensors& outputs, const Batch& batch,
                                               bool with_probabilities) const = 0;
  /// Null unless `predict` is to go through that.
  virtual const ImagePredictor* image_predictor() const { return nullptr; }
  /// What an export says of the outputs, by file name. They replace others of those names.
  virtual Assets export_files() const { return {}; }
};

}  // namespace trainctl
