#pragma once

#include "config/checker.h"
#include "models/model_hparams.h"
#include "models/text/transformer_config.h"
#include "remote/weight_files.h"

namespace trainctl {

class PeftAdapter;

/// The keys that only a classifier's head obeys.
struct ClassifierKeys {
  std::optional<std::int64_t> num_labels;
  bool new_head = false;
  LossSettings loss;
};

/// A text backbone with a head, under the names and the config of their class in Hugging Face's `transformers`.
struct TransformerModel : ModelHparams {
  std::optional<std::filesystem::path> pretrained_model_name;
  std::optional<std::string> revision;
  bool use_pretrained = false;
  Node config_overrides = Node::of(Node::Kind::mapping);
  std::optional<std::filesystem::path> tokenizer_name;
  bool gradient_checkpointing = false;
  std::optional<std::int64_t> num_classes;
  std::vector<Initializer> initializers;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;

  /// With its revision; empty for a model from a config.
  std::string source_name() const;
  std::unique_ptr<TransformerConfig> read_config(const Node& tree) const;
  /// Its config.json, with the overrides applied.
  Node config_tree(const Assets* stored) const;

  bool brings_weights() const final { return use_pretrained; }
  ModelNeeds needs(const Assets* stored) const final;
  Model build(const DataInfo& data, RandomKey key, const ModelSources& sources) const final;

 protected:
  /// `model_config`; null if there is none.
  virtual TransformerConfig* written_config() const = 0;
  virtual std::unique_ptr<TransformerConfig> default_config() const = 0;

  virtual ClassifierKeys classifier_keys() const { return {}; }
  /// Whether its key says that it has no head for tokens.
  virtual bool is_only_classifier() const { return false; }

  /// One that goes on top of the pretrained weights; null for none.
  virtual const PeftAdapter* adapter() const { return nullptr; }

 private:
  Weights weights_of_adapter(const Architecture& architecture) const;
  /// `fresh` names the tensors that neither the adapter nor its base has.
  void note_adapter(Model& model, const Architecture& architecture, const std::vector<std::string>& fresh) const;
  bool is_overridden(std::string_view key) const { return config_overrides.find(key) != nullptr; }
  void untie_if_stored_apart(Node& tree) const;
  /// Those of such a head that the weights bring; empty if they bring none.
  std::vector<std::string> trained_labels(const Node& tree, const Architecture& architecture, HeadKind head,
                                          const Assets* stored) const;
  /// Sets the head's outputs. Returns the labels of a trained head that goes on, or else none.
  std::vector<std::string> fit_head(Head& head, const Node& tree, const Architecture& architecture,
                                    const TargetInfo& target, const Assets* stored) const;
  void require_fitting_head(HeadKind head, const Architecture& architecture, const DataInfo& data,
                            const ModelSources& sources) const;
  /// `trained_outputs` is the size of a head that the weights bring, or 0.
  std::int64_t classifier_outputs(const TargetInfo& target, std::int64_t needed, std::int64_t trained_outputs) const;
  /// Returns the names of the tensors that are drawn at random.
  std::vector<std::string> set_weights(Model& model, const TransformerConfig& config, HeadKind head,
                                       const TargetInfo& target, RandomKey key, bool keeps_head) const;
  Node exported_config(Node tree, const std::string& python_class, const DataInfo& data) const;
  std::optional<std::string> generation_config(const Assets* stored) const;
};

template <class Config>
struct Transformer : TransformerModel {
  Section<Config> model_config;

  void describe(Fields& f) override {
    f("model_config", model_config, "The sizes, under Hugging Face's names. Give this or pretrained_model_name.",
      {.optional = true});
    TransformerModel::describe(f);
  }

 protected:
  TransformerConfig* written_config() const final { return model_config ? &*model_config : nullptr; }
  std::unique_ptr<TransformerConfig> default_config() const final { return std::make_unique<Config>(); }
};

/// A model key that stands for a decoder with its language-model head.
template <class Config>
struct CausalTransformer final : Transformer<Config> {
  std::optional<TargetKind> own_targets() const override { return TargetKind::next_tokens; }
};

}  // namespace trainctl
