#pragma once

#include <cstdint>
#include <vector>

#include "core/data_info.h"
#include "data/dataset_hparams.h"

namespace trainctl {

struct SyntheticSpec {
  DataInfo info;
  std::int64_t size = 0;
  std::int64_t unique_samples = 0;  ///< Sample i repeats sample i mod this.
  bool is_train = true;
  bool channels_last = false;
};

/// Standard normal inputs with uniform labels. They are the same in every run, and differ between the two splits.
DatasetPtr make_synthetic(SyntheticSpec spec);

struct Synthetic final : PublishedData {
  static constexpr std::string_view key = "synthetic";
  static constexpr std::string_view summary = "Random inputs of any shape with random labels, for timing and tests.";

  std::vector<std::int64_t> shape;
  std::int64_t num_classes = 10;
  std::int64_t num_samples = 1024;

  void describe(Fields& f) override {
    f.required("shape", shape, "Shape of one sample, such as [3, 32, 32].", {.min = 1});
    f("num_classes", num_classes, "Number of classes.", {.min = 1});
    f("num_samples", num_samples, "Number of samples.", {.min = 1});
    PublishedData::describe(f);
  }
  void resolve(Checker& check) override;
  DatasetPtr open(const Opening& opening) const override;
};

}  // namespace trainctl
