#include "draft/draft_tabular.h"

#include <bit>
#include <cmath>

#include "base/log.h"
#include "draft/training_time.h"
#include "models/tabular/column_fitting.h"

namespace trainctl {

void draft_tabular(Draft& draft, const DataInfo& data, bool holds_out_latest) {
  draft.model = "  tabular: {}\n";
}

}  // namespace trainctl
