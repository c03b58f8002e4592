#pragma once

#include <filesystem>
#include <memory>

#include "config/checker.h"
#include "config/fields.h"
#include "core/data_info.h"
#include "core/model_needs.h"
#include "core/provenance.h"

namespace trainctl {

class Dataset;
using DatasetPtr = std::shared_ptr<const Dataset>;

/// The circumstances in which a data set is opened.
struct Opening {
  std::optional<std::filesystem::path> datadir;  ///< All overrides applied.
  /// The preprocessing that a model has been trained with. Null when it is still to be fitted.
  const DataInfo* fitted = nullptr;
  /// Whether classes or the target's scale are fitted anew all the same, for a new head.
  bool refits_targets = false;
  ModelNeeds needs;
  SplitSettings split;  ///< Evaluation data gets only the `group`, whose column it need not have.

  const DataInfo* fitted_images() const { return fitted != nullptr && fitted->takes_images() ? fitted : nullptr; }
  const DataInfo* fitted_for(DataKind kind) const {
    return fitted != nullptr && fitted->kind == kind ? fitted : nullptr;
  }
};

struct DatasetHparams : Hparams {
  static const Registry& registry();

  std::optional<bool> shuffle;
  std::optional<bool> drop_last;
  bool held_out = true;

  void describe(Fields& f) override {
    f("shuffle", shuffle,
      "Visit samples in a seeded random order. Default: true for training data, false for evaluation.");
    f("drop_last", drop_last, "Leave out a short last batch. Default: true for training data, false for evaluation.");
    f("held_out", held_out,
      "For evaluation data: leave out the samples that the weights were trained on. False scores those too.",
      {.since = 2});
  }

  /// Fills in the defaults that differ between training and evaluation.
  virtual void take_role(bool training) {
    for (std::optional<bool>* key : {&shuffle, &drop_last}) *key = key->value_or(training);
  }

  /// Reports keys that only training data needs. `place` is the data set's path from `check`.
  virtual void check_for_training(Checker& /*check*/, const std::string& /*place*/) const {}

  /// Set by data that has one kind of targets only, for a recipe that names no objective.
  virtual std::optional<TargetKind> own_targets() const { return std::nullopt; }
  virtual bool names_several_targets() const { return false; }

  virtual std::optional<std::filesystem::path> own_datadir() const { return std::nullopt; }
  virtual bool is_published() const = 0;
  virtual bool reads_files() const { return false; }

  /// Throws BadKey, with a path inside the data set, for a key that does not suit the files.
  virtual DatasetPtr open(const Opening& opening) const = 0;
};

struct FolderData : DatasetHparams {
  std::optional<std::filesystem::path> datadir;

  void describe(Fields& f) override {
    DatasetHparams::describe(f);
    f("datadir", datadir,
      is_published() ? "The folder of the files, or one above it. Default: ~/.cache/trainctl/datasets."
                     : "Where a relative `path` starts. Default: the working directory.");
  }
  std::optional<std::filesystem::path> own_datadir() const final { return datadir; }
};

/// A known set of classified samples, with a training split and a test split.
struct PublishedData : FolderData {
  std::optional<bool> is_train;

  void describe(Fields& f) override {
    f("is_train", is_train,
      "The training split, not the test split. Default: true for training data, false for evaluation.");
    FolderData::describe(f);
  }
  void take_role(bool training) final {
    is_train = is_train.value_or(training);
    DatasetHparams::take_role(training);
  }
  bool is_published() const final { return true; }
};

/// Data that the user brings.
struct OwnData : FolderData {
  std::filesystem::path path;

  bool is_published() const final { return false; }
  bool reads_files() const final { return true; }

 protected:
  std::filesystem::path located(const Opening& opening) const { return opening.datadir.value_or("") / path; }
};

}  // namespace trainctl
