#pragma once

#include "config/checker.h"
#include "data/dataset_hparams.h"

namespace trainctl {

/// What Composer's three sets of text share.
struct SplitText : DatasetHparams {
  std::optional<std::string> split;
  std::optional<bool> is_train;
  std::optional<std::filesystem::path> tokenizer_name;

  void describe(Fields& f) override {
    f("split", split, "Default: train for training data, validation for evaluation.");
    f("is_train", is_train, "Another way to choose between train and validation.");
    f("tokenizer_name", tokenizer_name, "bytes, a folder or a Hub id. Default: the model's, or else bytes.");
    DatasetHparams::describe(f);
  }

  void resolve(Checker& check) override {
    if (split && is_train && *is_train != (split == "train")) {
      check.fail("is_train", "contradicts split; remove one of them");
    }
  }

  void take_role(bool training) final {
    if (!split) split = is_train.value_or(training) ? "train" : "validation";
    DatasetHparams::take_role(training);
  }

  bool is_published() const final { return false; }
};

}  // namespace trainctl
