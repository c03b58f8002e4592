#include "data/loading/length_buckets.h"

#include <ATen/ops/constant_pad_nd.h>

#include "core/device.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {

void pad_to_bucket(Batch& batch, const DataInfo& data) {
  if (data.kind != DataKind::text) return;
  constexpr std::int64_t lengths_per_doubling = 4;
  Tensor& ids = batch.inputs[0];
  const std::int64_t added =
      std::min(bucketed_size(ids.size(-1), lengths_per_doubling), data.input_shape[0]) - ids.size(-1);
  if (added <= 0) return;

  const Tensor all = ids.new_ones(ids.sizes(), at::kBool);
  batch.side.try_emplace("is_token", all);
  if (data.target.kind != TargetKind::next_tokens) batch.side.try_emplace("attention_mask", all);
  const auto pad = [&](Tensor& rows, std::int64_t filler) { rows = at::constant_pad_nd(rows, {0, added}, filler); };
  for (auto& [name, rows] : batch.side) {
    // Named targets and a teacher's inputs have a slash, and are not of these tokens.
    if (rows.sizes() == ids.sizes() && name.find('/') == std::string::npos) pad(rows, 0);
  }
  if (data.target.is_for_each_token() && batch.targets.defined()) pad(batch.targets, ignored_target);
  pad(ids, data.text.tokenizer ? data.text.tokenizer->special().padding.value_or(0) : 0);
}

}  // namespace trainctl
