#include "nn/transformer/scored_rows.h"

#include "core/device.h"

namespace trainctl {

Tensor scored_rows(const Tensor& values, const Tensor& targets) {
  if (values.dim() == 2) return values;
  const Tensor rows = values.flatten(0, 1);
  const Tensor scored = targets.flatten().ne(ignored_target).nonzero().flatten();
  if (scored.numel() == 0) return rows.slice(0, 0, 1);
  return scored.numel() == rows.size(0) ? rows : index_select(rows, 0, scored);
}

}  // namespace trainctl
