#pragma once

#include "models/model_hparams.h"
#include "models/text/transformer_config.h"

namespace trainctl {

struct StoreEntry;

/// A language model with the names and the config of its class in Hugging Face's `transformers`.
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

  bool brings_weights() const final { return use_pretrained; }
  ModelNeeds needs(const Assets* stored) const final;
  Model build(const DataInfo& data, RandomKey key, const ModelSources& sources) const final;
  std::vector<std::string> possible_metrics() const override { return {}; }

 protected:
  struct Traits {
    TextTask task;
    std::string_view python_class;
    std::string base_prefix;
    std::vector<std::string> heads;  ///< What pretrained weights may lack.
    /// The names that `tie_word_embeddings` gives one tensor.
    std::vector<std::pair<std::string, std::string>> tied;
  };
  virtual Traits traits() const = 0;

  /// `model_config`; null if there is none.
  virtual TransformerConfig* written_config() const = 0;
  virtual std::unique_ptr<TransformerConfig> default_config() const = 0;

  /// `config` has a vocab_size. `outputs` is how many numbers the last layer gives.
  virtual Graph network(const TransformerConfig& config, std::int64_t outputs) const = 0;

  virtual bool wants_new_head() const { return false; }
  /// `trained_outputs` is the size of a head that the weights bring, or 0.
  virtual std::int64_t output_size(const DataInfo& data, std::int64_t vocabulary, std::int64_t trained_outputs) const;
  virtual std::unique_ptr<Objective> objective(const DataInfo& data, std::int64_t outputs,
                                               const Dataset* training_data) const;
  /// The standard deviation of a matrix at the start.
  virtual double init_std(const std::string& /*name*/, const TransformerConfig& config) const {
    return config.initializer_range;
  }

 private:
  Node config_tree(const Assets* stored) const;
  std::unique_ptr<TransformerConfig> read_config(const Node& tree) const;
  bool is_overridden(std::string_view key) const { return config_overrides.find(key) != nullptr; }
  void untie_if_stored_apart(Node& tree) const;
  /// Those of a classifier's head that the weights bring; empty if they bring none.
  std::vector<std::string> trained_labels(const Node& tree, const Assets* stored) const;
  void require_fitting_data(const DataInfo& data, const TransformerConfig& config) const;
  void set_weights(Graph& graph, const TransformerConfig& config, const DataInfo& data, RandomKey key,
                   bool keeps_head) const;
  Node exported_config(Node tree, const DataInfo& data) const;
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

/// A regressor learns standardised values, while in `transformers` its last layer gives them in the target's own units.
void give_head_own_units(const std::vector<StoreEntry>& tensors, const DataInfo& data);
void standardise_head(const std::vector<StoreEntry>& tensors, const DataInfo& data);

}  // namespace trainctl
