#pragma once

#include "io/tabular/row_source.h"

namespace trainctl {

/// Preference data marks its bad completions with a `label` of false. In other data that may be just the answer.
class PairLabels {
 public:
  /// `skips` is the key skip_false_labels. `used` are the columns that make the sample.
  PairLabels(const RowSource& rows, std::optional<bool> skips, const std::vector<std::size_t>& used);

  /// Whether the current row is left out.
  bool skips(const RowSource& rows);
  /// Throws BadKey if some labels were false, and the recipe has not said what they mean.
  void report(std::vector<std::string>& warnings) const;

 private:
  std::optional<bool> skips_;
  std::optional<std::size_t> column_;
  RowCounts false_;
  bool are_boolean_ = true;
};

}  // namespace trainctl
