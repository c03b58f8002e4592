#pragma once

#include <span>

#include "core/batch.h"
#include "data/table/table_rows.h"

namespace trainctl {

/// Turns rows into a batch's inputs. It refers to its arguments.
class TableInputs {
 public:
  TableInputs(const TableRows& rows, const DataInfo& info);

  Tensors gather(std::span<const std::int64_t> indices) const;

 private:
  /// Turns one stored cell into its inputs, which start out as zeros.
  struct Encoder {
    std::int64_t width = 1;
    bool is_coded = false;
    double mean = 0;
    double scale = 1;
    std::optional<ValueRange> range;  ///< Less the origin, as is the mean.
    std::vector<std::int64_t> slots;  ///< For each category's code; -1 for one that has no input.

    float* write(float cell, float* out) const;
  };

  Encoder encoder_for(std::size_t input) const;
  Tensor gather_features(std::span<const std::int64_t> indices) const;
  Tensor gather_column(const std::string& name, std::span<const std::int64_t> indices) const;

  const TableRows& rows_;
  const DataInfo& info_;
  std::vector<Encoder> encoders_;
  std::int64_t width_ = 0;
};

}  // namespace trainctl
