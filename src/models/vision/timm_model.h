#pragma once

#include "models/model_hparams.h"

namespace trainctl {

class TimmConfig;

/// An image classifier that timm has too. It takes timm's pretrained weights, and timm opens its export.
struct TimmModel : GraphModel {
  std::optional<bool> pretrained;
  std::optional<std::filesystem::path> pretrained_model_name;
  bool new_head = false;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;

  ModelNeeds needs(const Assets* stored) const final;
  Model build(const DataInfo& data, RandomKey key, const ModelSources& sources) const override;

  bool brings_weights() const final { return pretrained.value_or(pretrained_model_name.has_value()); }

 protected:
  struct Identity {
    std::string architecture;
    std::string default_weights;  ///< A Hub id; empty if there are none.
    std::string head;
    std::int64_t image_size = 0;  ///< That its name stands for, if any.
    /// What timm must be told besides the name. Null if it cannot build this model.
    Node arguments = Node::of(Node::Kind::mapping);
    /// The arguments that the name stands for, where they are not timm's defaults.
    Node implied_arguments = Node::of(Node::Kind::mapping);
  };
  /// `data` is null before the data is opened.
  virtual Identity identity(const DataInfo* data) const = 0;

  /// A copy that has taken the config's `model_args` for the keys that the recipe leaves open. Null if it has no such
  /// keys.
  virtual std::unique_ptr<TimmModel> adapted_to(TimmConfig& /*config*/) const { return nullptr; }

 private:
  std::string weights_name() const;
  /// The file that comes with the pretrained weights, if there is one.
  std::optional<std::filesystem::path> find_config() const;
  void describe_for_timm(Model& model, const DataInfo& data, const Head& head, const TimmConfig* source) const;
};

}  // namespace trainctl
