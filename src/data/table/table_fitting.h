#pragma once

#include <span>

#include "data/table/table_rows.h"

namespace trainctl {

/// Scalers and vocabularies from the rows at `indices` alone.
void fit_features(const TableRows& rows, std::span<const std::int64_t> indices,
                  std::optional<std::int64_t> max_categories, const ModelNeeds& needs, DataInfo& info);

/// By how much a feature's values may differ and yet be the same but for rounding.
double rounding_of(const Feature& feature);

}  // namespace trainctl
