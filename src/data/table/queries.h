#pragma once

#include "data/table/table_rows.h"

namespace trainctl {

// For rows whose first text is a query.

/// The objective that scores a query's passages against each other.
inline constexpr std::string_view reranking_objective = "reranking";
/// The side input that has each sample's `query_key`.
inline constexpr const char* query_keys = "query_keys";

std::int64_t query_key(const TableRows& rows, std::int64_t index);

/// The rows of a query are a group, unless the recipe says how to split.
DataIdentity identify_by_query(const TableRows& rows);

/// Throws unless some query has passages of different relevance.
void require_something_to_rank(const TableRows& rows, const fs::path& file);

}  // namespace trainctl
