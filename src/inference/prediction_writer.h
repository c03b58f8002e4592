#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "core/objective.h"

namespace trainctl {

/// Writes predictions as CSV or JSON Lines.
class PredictionWriter {
 public:
  PredictionWriter(ByteSink& sink, bool as_json_lines, std::string id_column)
      : sink_(sink), as_json_lines_(as_json_lines), id_column_(std::move(id_column)) {}

  /// The first columns give the header. `ids` is empty, or starts with one for each sample.
  void write(const std::vector<PredictedColumn>& columns, std::span<const std::string> ids);
  bool has_header() const { return has_header_; }

 private:
  ByteSink& sink_;
  bool as_json_lines_;
  std::string id_column_;
  bool has_header_ = false;
};

}  // namespace trainctl
