#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/data_info.h"
#include "core/detector_layout.h"
#include "core/loss_settings.h"
#include "core/named_output.h"

namespace trainctl {

class Dataset;
class Objective;

enum class HeadKind : std::uint8_t {
  classifier,  ///< One row of outputs for each sample, for regression too.
  causal_lm,
  masked_lm,
  token_classifier,
  pooling,  ///< A vector for each text. It has no weights.
};

/// What an objective asks of a model's last layers.
struct Head {
  HeadKind kind = HeadKind::classifier;
  std::int64_t outputs = 0;  ///< How many numbers the last layer gives.
  std::string problem_type;  ///< As `transformers` names it. Empty for its default.
};

/// What a model turns out to give, and how its own keys would have it trained.
struct ModelOutput {
  std::vector<std::int64_t> shape;  ///< Of one sample.
  LossSettings loss;                ///< From `loss_settings`.
  std::int64_t declared_classes = 0;
  /// Whether the loss asks of each class on its own whether it is the one, and sums over the classes.
  bool is_one_vs_rest = false;
  /// Whether its config tells sentence-transformers' CrossEncoder to apply no sigmoid.
  bool has_raw_score = false;
  /// Whether its bare class in `transformers` has a pooler, which this model lacks.
  bool lacks_pooler = false;
  double dice_weight = 1;  ///< With which a segmenter is usually trained.
  std::optional<DetectorLayout> detector;
  /// All that an exported model returns, in place of `shape`, for an objective that takes outputs by name.
  NamedOutputs named;
  bool may_leave_outputs_untrained = false;
  bool may_predict_from_targets = false;
};

/// An objective, as a model sees it while it is built.
struct ObjectiveFactory : Hparams {
  /// The objective's keys together with the model's. Throws BadKey.
  virtual LossSettings loss_settings(const LossSettings& of_model) const = 0;
  virtual bool takes_named_outputs() const { return false; }
  /// `classes` may be more than the targets have.
  virtual Head head(const TargetInfo& target, const LossSettings& loss, std::int64_t classes) const = 0;
  /// Throws BadKey if the output or the loss does not suit the targets. `training_data` is null if there is none.
  virtual std::unique_ptr<Objective> build(const DataInfo& data, const ModelOutput& output,
                                           const Dataset* training_data) const = 0;
};

}  // namespace trainctl
