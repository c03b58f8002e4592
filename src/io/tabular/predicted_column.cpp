#include "io/tabular/predicted_column.h"

#include <type_traits>

namespace trainctl {

std::size_t PredictedColumn::size() const {
  const auto size_of = []<class Entries>(const Entries& own) {
    if constexpr (std::is_same_v<Entries, Vectors>) {
      return own.values.size() / own.width;
    } else if constexpr (std::is_same_v<Entries, Items>) {
      return own.counts.size();
    } else {
      return own.size();
    }
  };
  return std::visit(size_of, entries);
}

PredictedColumns with_row_for_each_item(const PredictedColumns& columns, std::size_t samples_before) {
  const auto* items = std::get_if<PredictedColumn::Items>(&columns.back().entries);
  if (items == nullptr) return columns;
  const auto* ids = std::get_if<PredictedColumn::Texts>(&columns.front().entries);
  PredictedColumn::Texts repeated_ids;
  PredictedColumn::Integers rows;
  for (std::size_t sample = 0; sample < items->counts.size(); ++sample) {
    rows.insert(rows.end(), items->counts[sample], static_cast<std::int64_t>(samples_before + sample + 1));
    if (ids != nullptr) repeated_ids.resize(rows.size(), (*ids)[sample]);
  }
  PredictedColumns flat = {ids != nullptr ? PredictedColumn{columns.front().name, std::move(repeated_ids)}
                                          : PredictedColumn{"row", std::move(rows)}};
  flat.insert(flat.end(), items->fields.begin(), items->fields.end());
  return flat;
}

}  // namespace trainctl
