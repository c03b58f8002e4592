#include "config/checker.h"
#include "models/text/bert.h"
#include "models/text/families.h"

namespace trainctl {
namespace {

/// BERT's encoder, whose positions are counted from after the padding token's id, under other heads.
struct RobertaConfig : BertConfig {
  std::int64_t pad_token_id = 1;

  void describe(Fields& f) override {
    f("pad_token_id", pad_token_id, "Positions are counted from one more than this.", {.min = 0, .max = 1e9});
    describe_encoder(f);
  }

  std::string_view own_type() const override { return "roberta"; }
  virtual std::string python_prefix() const { return "Roberta"; }
  std::int64_t positions() const override { return max_position_embeddings - pad_token_id - 1; }

  Architecture architecture() const override {
    auto encoder = std::get<EncoderSpec>(BertConfig::architecture().backbone);
    encoder.names.blocks = "roberta.encoder.layer";
    encoder.first_position = pad_token_id + 1;
    const double head_dropout = classifier_dropout.value_or(hidden_dropout_prob);
    return {.python_prefix = python_prefix(),
            .language_model_class = python_prefix() + "ForMaskedLM",
            .base_prefix = "roberta.",
            .embedding = "roberta.embeddings.word_embeddings",
            .width = hidden_size,
            .backbone = encoder,
            .language_head = {.transform = {.dense = "lm_head.dense",
                                            .norm = "lm_head.layer_norm",
                                            .norm_eps = layer_norm_eps},
                              .output = "lm_head.decoder",
                              .bias = "lm_head.bias"},
            .classifier = {.input_dropout = head_dropout,
                           .transform = {.dense = "classifier.dense", .activation = Activation::tanh},
                           .dropout = head_dropout,
                           .output = "classifier.out_proj"},
            .token_classifier = {.dropout = head_dropout, .output = "classifier"}};
  }
};

// These differ from it only in their tokenizers.

struct XlmRobertaConfig final : RobertaConfig {
  std::string_view own_type() const override { return "xlm-roberta"; }
  std::string python_prefix() const override { return "XLMRoberta"; }
};

struct CamembertConfig final : RobertaConfig {
  std::string_view own_type() const override { return "camembert"; }
  std::string python_prefix() const override { return "Camembert"; }
};

}  // namespace

Kind families::roberta() { return kind<RobertaConfig>("roberta", ""); }
Kind families::xlm_roberta() { return kind<XlmRobertaConfig>("xlm-roberta", ""); }
Kind families::camembert() { return kind<CamembertConfig>("camembert", ""); }

}  // namespace trainctl
