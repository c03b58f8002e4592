#pragma once

#include "models/text/transformer_model.h"
#include "nn/layers/activation.h"

namespace trainctl {

struct BertConfig final : TransformerConfig {
  std::int64_t num_hidden_layers = 12;
  std::int64_t hidden_size = 768;
  std::int64_t intermediate_size = 3072;
  std::int64_t num_attention_heads = 12;
  std::int64_t max_position_embeddings = 512;
  std::int64_t type_vocab_size = 2;
  Activation hidden_act = Activation::gelu;
  double hidden_dropout_prob = 0.1;
  double attention_probs_dropout_prob = 0.1;
  std::optional<double> classifier_dropout;
  double layer_norm_eps = 1e-12;
  std::string position_embedding_type = "absolute";
  bool is_decoder = false;
  bool tie_word_embeddings = true;

  void describe(Fields& f) override;
  void resolve(Checker& check) override;
  std::string_view own_type() const override { return "bert"; }
  std::int64_t positions() const override { return max_position_embeddings; }
};

struct Bert final : Transformer<BertConfig> {
  static constexpr std::string_view key = "bert";
  static constexpr std::string_view summary = "BERT, which predicts masked tokens.";

 private:
  Traits traits() const override {
    return {TextTask::masked_token,
            "BertForMaskedLM",
            "bert.",
            {"cls"},
            {{"bert.embeddings.word_embeddings.weight", "cls.predictions.decoder.weight"},
             {"cls.predictions.bias", "cls.predictions.decoder.bias"}}};
  }
  Graph network(const TransformerConfig& settings, std::int64_t outputs) const override;
};

struct BertClassification final : Transformer<BertConfig> {
  static constexpr std::string_view key = "bert_classification";
  static constexpr std::string_view summary = "BERT, which predicts a class or a value for a text or a pair of texts.";

  std::optional<std::int64_t> num_labels;
  bool new_head = false;
  LossSettings loss;

  void describe(Fields& f) override {
    f("num_labels", num_labels, "Number of classes, or 1 for a value. Left out, it comes from the data.", {.min = 1});
    f("new_head", new_head, "Start the last layer afresh, although the pretrained model has one.", {.since = 2});
    Transformer::describe(f);
    loss.describe(f);
  }
  void resolve(Checker& check) override;
  std::vector<std::string> possible_metrics() const override { return {usual_metrics.begin(), usual_metrics.end()}; }

 private:
  Traits traits() const override {
    return {TextTask::label, "BertForSequenceClassification", "bert.", {"bert.pooler", "classifier"}};
  }
  Graph network(const TransformerConfig& settings, std::int64_t outputs) const override;
  bool wants_new_head() const override { return new_head; }
  std::int64_t output_size(const DataInfo& data, std::int64_t vocabulary, std::int64_t trained_outputs) const override;
  std::unique_ptr<Objective> objective(const DataInfo& data, std::int64_t outputs,
                                       const Dataset* training_data) const override;
};

}  // namespace trainctl
