#pragma once

#include <span>

#include "core/batch.h"
#include "data/table/table_rows.h"
#include "data/target_reader.h"

namespace trainctl {

/// Describes the targets. A scale is fitted on the rows at `indices` alone. Classes are all those of the table.
void fit_targets(const TableRows& rows, std::span<const std::int64_t> indices, const ModelNeeds& needs, DataInfo& info);

/// Turns rows into a batch's targets and weights. It refers to its arguments.
class TableTargets {
 public:
  /// Throws for a row whose target the model has no place for.
  TableTargets(const TableRows& rows, const TargetInfo& target);

  /// 0 for a number.
  std::int64_t label(std::size_t part, std::int64_t index) const;
  /// The first that has classes, or else 0.
  std::size_t stratified_part() const;
  void gather(std::span<const std::int64_t> indices, Batch& batch) const;

 private:
  struct Part {
    TargetReader::Encoder encode;
    std::vector<std::int64_t> labels;  ///< For each class's code.
  };

  TargetReader::Encoder bound_reader(std::size_t part) const;
  std::vector<std::int64_t> numbered_classes(std::size_t part) const;
  Tensor gather_part(std::size_t part, std::span<const std::int64_t> indices) const;

  const TableRows& rows_;
  const TargetInfo& target_;
  std::vector<Part> parts_;
  double mean_weight_ = 1;
};

}  // namespace trainctl
