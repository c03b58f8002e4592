#pragma once

#include "config/checker.h"
#include "core/objective_factory.h"
#include "models/model_hparams.h"

namespace trainctl {

class NamedBackbone;

/// A model that gives scores for each pixel or for many boxes, perhaps from a backbone's feature maps.
struct DenseModel : ModelHparams {
  std::optional<std::int64_t> num_classes;
  std::vector<Initializer> initializers;

  void describe(Fields& f) override;
  ModelNeeds needs(const Assets* stored) const override;
  Model build(const DataInfo& data, RandomKey key, const ModelSources& sources) const final;

 protected:
  /// Null if it has none.
  virtual std::unique_ptr<NamedBackbone> open_backbone(const Assets* stored) const = 0;
  /// Adds its layers to an empty graph. A backbone is the step `backbone`.
  virtual ModelOutput add_layers(Graph& graph, const DataInfo& data, const NamedBackbone* backbone,
                                 RandomKey key) const = 0;
  /// For a step other than the backbone: replaces PyTorch's default values where the architecture has its own.
  virtual void initialize(const std::string& /*name*/, Layer& /*step*/, RandomKey /*key*/) const {}
  virtual void load_weights(Model& model, const NamedBackbone& backbone, bool is_new) const;
  /// By how much Composer's `num_classes` may differ from the data's classes, for its way of counting the background.
  virtual std::int64_t classes_for_background() const { return 0; }
};

}  // namespace trainctl
