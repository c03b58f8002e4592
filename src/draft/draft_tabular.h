#pragma once

#include "draft/draft.h"

namespace trainctl {

/// Fills in the model `tabular`, its training and the share that is held out, by the table's size. The draft must have
/// its samples and its target. `holds_out_latest` is for a split by time.
void draft_tabular(Draft& draft, const DataInfo& data, bool holds_out_latest);

}  // namespace trainctl
