#pragma once

#include "core/batch.h"
#include "core/data_info.h"

namespace trainctl {

/// Pads a batch of text that is shorter than the data's length to one of a few lengths. Others stay as they are.
void pad_to_bucket(Batch& batch, const DataInfo& data);

}  // namespace trainctl
