#pragma once

#include "models/model_hparams.h"

namespace trainctl {

struct Tabular final : GraphModel {
  static constexpr std::string_view key = "tabular";
  static constexpr std::string_view summary =
      "For tables: an embedding of each column, then an MLP that acts as an ensemble, as in TabM.";

  std::vector<std::int64_t> hidden = {128, 128};
  std::int64_t members = 8;
  std::int64_t embedding_width = 8;
  std::vector<std::int64_t> bins = {4, 16, 64, 256};
  double dropout = 0;

  void describe(Fields& f) override;
  ModelNeeds needs(const Assets* stored) const override;
  Model build(const DataInfo& data, RandomKey weights_key, const ModelSources& sources) const override;
  Network network(const DataInfo& data, std::int64_t outputs) const override;
};

}  // namespace trainctl
