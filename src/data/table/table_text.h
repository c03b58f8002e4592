#pragma once

#include "data/table/table.h"
#include "data/table/table_rows.h"

namespace trainctl {

/// A table whose input is a column of text, or two.
DatasetPtr open_text_table(const TableData& settings, const fs::path& file, const Opening& opening);

/// `use.fitted` has the tokenizer and names the columns.
DatasetPtr read_labelled_text(RowSource& source, const TableData& settings, const TableUse& use, bool pads_to_longest);

/// The rows' texts as inputs, with the targets that `table` makes of the same rows.
DatasetPtr with_texts(std::shared_ptr<const TableRows> rows, DatasetPtr table, const fs::path& file,
                      bool pads_to_longest);

}  // namespace trainctl
