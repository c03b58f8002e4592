#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/assets.h"
#include "config/fields.h"
#include "core/data_info.h"
#include "core/model_needs.h"
#include "core/objective_factory.h"
#include "nn/passes/initializers.h"

namespace trainctl {

class Graph;
struct Model;

/// What a model may need besides the description of its data.
struct ModelSources {
  const Dataset* training_data = nullptr;  ///< Null when it is not to be trained.
  const Assets* stored = nullptr;          ///< A checkpoint's, to be read in place of the files that the recipe names.
  const ObjectiveFactory* objective = nullptr;
  bool is_objective_named = false;
};

struct ModelHparams : Hparams {
  static const Registry& registry();

  /// An initialised model for this data. Throws BadKey, with a path inside the model, if the two do not suit each
  /// other.
  virtual Model build(const DataInfo& data, RandomKey key, const ModelSources& sources) const = 0;
  /// Whether its weights come from a file, and are not drawn at random.
  virtual bool brings_weights() const { return false; }

  /// `stored` is a checkpoint's assets, or null. It may throw BadKey too.
  virtual ModelNeeds needs(const Assets* /*stored*/) const { return {}; }

  /// What a language model's key says that it predicts, for a recipe that names no objective.
  virtual std::optional<TargetKind> own_targets() const { return std::nullopt; }
  /// Whether its own keys ask for `sync_batch_norm`.
  virtual bool syncs_batch_norm() const { return false; }
  virtual bool may_compute_loss() const { return false; }
};

/// A model that is built here, layer by layer, and maps one input to class scores or numbers.
struct GraphModel : ModelHparams {
  std::optional<std::int64_t> num_classes;
  std::vector<Initializer> initializers;
  LossSettings loss;

  void describe(Fields& f) override;
  Model build(const DataInfo& data, RandomKey key, const ModelSources& sources) const override;

  struct Network {
    std::unique_ptr<Graph> graph;
    std::vector<std::int64_t> output_shape;  ///< Of one sample.
    bool takes_integers = false;
  };
  /// `outputs` is how many numbers the objective needs for a sample.
  virtual Network network(const DataInfo& data, std::int64_t outputs) const = 0;

 protected:
  virtual bool has_one_vs_rest_loss() const { return false; }
  /// Replaces PyTorch's default values where the architecture has its own.
  virtual void initialize(Graph& /*graph*/, RandomKey /*key*/) const {}

  /// The channels of the data's images, which must be at least `least_side` pixels high and wide.
  static std::int64_t image_channels(const DataInfo& data, std::string_view model, std::int64_t least_side);
};

}  // namespace trainctl
