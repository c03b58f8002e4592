#pragma once

#include "base/files.h"
#include "base/json_text.h"
#include "core/batch.h"
#include "core/data_info.h"
#include "inference/predict.h"

namespace trainctl {

/// Turns predictions into lines of text. The first batch decides the columns.
class PredictionWriter {
 public:
  PredictionWriter(ByteSink& sink, const DataInfo& data, const PredictOptions& options, std::string id_column)
      : sink_(sink), data_(data), options_(options), id_column_(std::move(id_column)) {}

  /// `predictions` is [samples, targets, classes] or [samples, values]. `ids` is empty, or has one for each sample.
  void write(const Tensor& predictions, std::span<const std::string> ids);

  /// Gives an input without samples its header.
  void finish();

 private:
  void start(std::int64_t targets, std::int64_t classes);
  void add_class(std::span<const double> probabilities);
  void add_text(const std::string& text);
  void add_number(double value);
  void add(OrderedJson value);
  void add_csv(std::string_view field);

  ByteSink& sink_;
  const DataInfo& data_;
  const PredictOptions& options_;
  std::string id_column_;
  std::vector<std::string> columns_;
  std::vector<std::string> classes_;
  OrderedJson::object_t object_;  ///< The line so far, for JSON Lines.
  std::string lines_;
  std::size_t column_ = 0;
};

}  // namespace trainctl
