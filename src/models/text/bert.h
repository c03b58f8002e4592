#pragma once

#include "models/text/transformer_config.h"

namespace trainctl {

struct BertConfig : TransformerConfig {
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
  Architecture architecture() const override;

 protected:
  void describe_encoder(Fields& f);
};

}  // namespace trainctl
