#include "models/text/bert.h"
#include "models/text/families.h"
#include "models/text/transformer_model.h"

namespace trainctl {
namespace {

struct Bert final : Transformer<BertConfig> {
  static constexpr std::string_view key = "bert";
  static constexpr std::string_view summary = "BERT, which predicts masked tokens.";

  std::optional<TargetKind> own_targets() const override { return TargetKind::masked_tokens; }
};

struct BertClassification final : Transformer<BertConfig> {
  static constexpr std::string_view key = "bert_classification";
  static constexpr std::string_view summary = "BERT, which predicts a class or a number for a text or a pair of texts.";

  ClassifierKeys classifier;

  void describe(Fields& f) override {
    f("num_labels", classifier.num_labels, "Number of classes, or 1 for regression. Left out, it comes from the data.",
      {.min = 1});
    f("new_head", classifier.new_head, "Start the last layer afresh, although the pretrained model has one.",
      {.since = 2});
    Transformer::describe(f);
    classifier.loss.describe(f);
  }

  void resolve(Checker& check) override {
    Transformer::resolve(check);
    if (classifier.new_head && !use_pretrained) {
      check.fail("new_head", "no pretrained weights are loaded; remove this key");
    }
  }

  ClassifierKeys classifier_keys() const override { return classifier; }
  bool is_only_classifier() const override { return true; }
};

}  // namespace

Kind model_keys::bert() { return kind<Bert>(); }
Kind model_keys::bert_classification() { return kind<BertClassification>(); }

}  // namespace trainctl
