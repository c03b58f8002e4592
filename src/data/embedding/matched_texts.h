#pragma once

#include "data/embedding/matched_columns.h"
#include "data/table/table.h"

namespace trainctl {

class TableRows;

/// A table that says which texts belong together: by rows of pairs, with or without negatives or a score, or by a
/// class.
DatasetPtr open_matched_texts(const TableData& settings, const fs::path& file, const Opening& opening);

/// Those that the keys name, or else those that the model was trained on, or else the usual ones. `fitted` may be null.
MatchedColumns matched_columns_for(const RowSource& rows, const TableData& settings, const DataInfo* fitted);

/// Throws if they have nothing to learn from.
std::shared_ptr<const TableRows> read_matched_rows(RowSource& source, TableData settings, const MatchedColumns& columns,
                                                   const SplitSettings& split);

}  // namespace trainctl
