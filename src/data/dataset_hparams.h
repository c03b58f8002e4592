#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "config/fields.h"

namespace trainctl {

class Dataset;
using DatasetPtr = std::shared_ptr<const Dataset>;

struct DatasetHparams : Hparams {
  static const Registry& registry();

  std::optional<bool> is_train;
  std::optional<bool> shuffle;
  std::optional<bool> drop_last;
  std::optional<std::filesystem::path> datadir;

  void describe(Fields& f) override {
    f("is_train", is_train,
      "The training split, not the test split. Default: true for training data, false for evaluation.");
    f("shuffle", shuffle, "Visit samples in a seeded random order. Default: as `is_train`'s.");
    f("drop_last", drop_last, "Leave out a short last batch. Default: as `is_train`'s.");
    f("datadir", datadir, "The folder of the files, or one above it. Default: ~/.cache/trainctl/datasets.");
  }

  /// Fills in the defaults that differ between training and evaluation.
  void take_role(bool training) {
    for (std::optional<bool>* key : {&is_train, &shuffle, &drop_last}) *key = key->value_or(training);
  }

  virtual bool reads_files() const { return false; }
  /// `folder` is where the files are, all defaults and overrides applied.
  virtual DatasetPtr open(const std::filesystem::path& folder) const = 0;
};

}  // namespace trainctl
