#include "config/checker.h"
#include "models/text/bert.h"
#include "models/text/families.h"

namespace trainctl {
namespace {

/// BERT's encoder, whose positions are counted from after the padding token's id, under other heads.
struct RobertaConfig final : BertConfig {
  std::int64_t pad_token_id = 1;

  void describe(Fields& f) override {
    f("pad_token_id", pad_token_id, "Positions are counted from one more than this.", {.min = 0, .max = 1e9});
    describe_encoder(f);
  }

  std::string_view own_type() const override { return "roberta"; }
  std::int64_t positions() const override { return max_position_embeddings - pad_token_id - 1; }

  Architecture architecture() const override {
    auto encoder = std::get<EncoderSpec>(BertConfig::architecture().backbone);
    encoder.names.blocks = "roberta.encoder.layer";
    encoder.first_position = pad_token_id + 1;
    const double head_dropout = classifier_dropout.value_or(hidden_dropout_prob);
    return {.python_prefix = "Roberta",
            .language_model_class = "RobertaForMaskedLM",
            .base_prefix = "roberta.",
            .embedding = "roberta.embeddings.word_embeddings",
            .width = hidden_size,
            .backbone = encoder,
            .language_head = {.dense = "lm_head.dense",
                              .norm = "lm_head.layer_norm",
                              .norm_eps = layer_norm_eps,
                              .output = "lm_head.decoder",
                              .bias = "lm_head.bias"},
            .classifier = {.input_dropout = head_dropout,
                           .dense = "classifier.dense",
                           .dropout = head_dropout,
                           .output = "classifier.out_proj"}};
  }
};

}  // namespace

Kind families::roberta() { return kind<RobertaConfig>("roberta", ""); }

}  // namespace trainctl
