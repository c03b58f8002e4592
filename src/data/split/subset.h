#pragma once

#include <vector>

#include "data/dataset_hparams.h"

namespace trainctl {

/// The samples of `whole` at these indices. Null if there are none.
DatasetPtr subset(DatasetPtr whole, std::vector<std::int64_t> members);

/// The first samples, which are shuffled in the whole's own way, and those after them. Null if there are none.
DatasetPtr head_of(DatasetPtr whole, std::int64_t count);
DatasetPtr tail_after(DatasetPtr whole, std::int64_t count);

/// The indices that have this side.
std::vector<std::int64_t> members_on(Side side, const std::vector<Side>& sides);

/// The samples or, of text that is cut into windows, the parts of `identity` that have this side. Null if they make no
/// sample.
DatasetPtr part_on(Side side, const std::vector<Side>& sides, const DatasetPtr& whole, const DataIdentity& identity);

}  // namespace trainctl
