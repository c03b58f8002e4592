#pragma once

#include "data/embedding/text_batches.h"
#include "data/table/table_rows.h"

namespace trainctl {

/// A sample for each row. In training, a text with a class is paired with another of that class, drawn anew in each
/// epoch. `corpus` may be null.
DatasetPtr matched_rows(std::shared_ptr<const TableRows> rows, DataInfo info, TokenBatching batching,
                        DatasetPtr corpus);

/// The same for texts that are only searched among.
DatasetPtr corpus_rows(std::shared_ptr<const TableRows> rows, DataInfo info, TokenBatching batching);

}  // namespace trainctl
