#include "text/corpus/pair_labels.h"

#include <algorithm>

namespace trainctl {

PairLabels::PairLabels(const RowSource& rows, std::optional<bool> skips, const std::vector<std::size_t>& used)
    : skips_(skips) {
  if (skips_ == false) return;
  column_ = rows.find_column("label");
  if (column_ && std::ranges::count(used, *column_) > 0) column_.reset();
  if (!column_ && skips_) throw BadKey("skip_false_labels", rows.path(), " has no field `label`; remove this key");
}

bool PairLabels::skips(const RowSource& rows) {
  if (!column_) return false;
  const std::string label = lower(trim(rows.cells()[*column_].str()));
  const bool is_false = label == "false" || label == "0" || label == "0.0";
  if (is_false) false_.add(rows);
  are_boolean_ = are_boolean_ && (is_false || label.empty() || label == "true" || label == "1" || label == "1.0");
  return is_false && skips_.has_value();
}

void PairLabels::report(std::vector<std::string>& warnings) const {
  if (false_.count == 0) return;
  const std::string pairs = counted(false_.count, "pair") + " whose label is false";
  if (skips_) {
    warnings.push_back(cat(false_.first_place, ": leaving out ", pairs, ", starting here"));
  } else if (are_boolean_) {
    throw BadKey("skip_false_labels", "missing, and ", false_.first_place, " is the first of ", pairs,
                 "; write true if those are bad examples, or false to learn them too");
  }
}

}  // namespace trainctl
