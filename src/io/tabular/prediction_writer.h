#pragma once

#include <map>
#include <memory>
#include <span>

#include "base/files.h"
#include "io/tabular/predicted_column.h"

namespace trainctl {

/// The numbers by which COCO's format knows images and classes.
struct CocoIds {
  std::map<std::string, std::int64_t> images;                    ///< By file. Empty to count them from 1.
  std::vector<std::pair<std::string, std::int64_t>> categories;  ///< By name.
};

/// Writes predictions as they come.
class PredictionWriter {
 public:
  virtual ~PredictionWriter() = default;

  /// For boxes, before any are written.
  virtual void take_ids(const CocoIds& /*ids*/) {}
  /// It is called at least once, and always with the same names and types. Ids, if there are any, come first.
  virtual void write(const PredictedColumns& columns) = 0;
  virtual void finish() {}
};

std::unique_ptr<PredictionWriter> csv_writer(ByteSink& sink);
std::unique_ptr<PredictionWriter> json_lines_writer(ByteSink& sink);
std::unique_ptr<PredictionWriter> parquet_writer(ByteSink& sink);
/// Images, categories and scored annotations. It takes only boxes.
std::unique_ptr<PredictionWriter> coco_writer(ByteSink& sink);
/// A matrix of float32. It takes only vectors, and leaves ids out.
std::unique_ptr<PredictionWriter> npy_writer(AtomicFile& file);

/// Whether `npy_writer` wrote a file that starts so.
bool is_own_npy(std::string_view start);
/// The same for `coco_writer`.
bool is_own_coco(std::string_view start);

/// An npy file of bytes, which `is_own_npy` knows.
std::string npy_of_bytes(std::string_view values, std::span<const std::int64_t> shape);

}  // namespace trainctl
