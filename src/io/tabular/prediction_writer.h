#pragma once

#include <memory>

#include "base/files.h"
#include "io/tabular/predicted_column.h"

namespace trainctl {

/// Writes predictions as they come.
class PredictionWriter {
 public:
  virtual ~PredictionWriter() = default;

  /// It is called at least once, and always with the same names and types. Ids, if there are any, come first.
  virtual void write(const PredictedColumns& columns) = 0;
  virtual void finish() {}
};

std::unique_ptr<PredictionWriter> csv_writer(ByteSink& sink);
std::unique_ptr<PredictionWriter> json_lines_writer(ByteSink& sink);
std::unique_ptr<PredictionWriter> parquet_writer(ByteSink& sink);
/// A matrix of float32. It takes only vectors, and leaves ids out.
std::unique_ptr<PredictionWriter> npy_writer(AtomicFile& file);

/// Whether `npy_writer` wrote a file that starts so.
bool is_own_npy(std::string_view start);

}  // namespace trainctl
