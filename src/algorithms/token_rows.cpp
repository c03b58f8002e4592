#include "algorithms/token_rows.h"

#include <ATen/ops/constant_pad_nd.h>

#include "algorithms/batch_support.h"

namespace trainctl {

void recut_rows(State& state, std::int64_t full_length, std::int64_t length) {
  Batch& batch = state.batch;
  const std::int64_t missing = full_length - batch.inputs[0].size(1);
  const auto rows_for = [&](std::int64_t size) { return size * full_length / length; };
  const std::int64_t rows = rows_for(batch.size());
  const Tensor targets = batch.targets;
  batch.transform([&](const Tensor& tensor) {
    return at::constant_pad_nd(tensor, {0, missing}, tensor.is_same(targets) ? ignored_target : 0)
        .flatten()
        .slice(0, 0, rows * length)
        .view({rows, length});
  });
  note_new_batch_size(state, rows_for);
}

void require_next_tokens(const DataInfo& data) {
  if (!data.target.objective.empty()) throw BadKey("", "does not work with ", data.target.objective, "; remove it");
  if (data.target.kind == TargetKind::next_tokens) return;
  throw BadKey("", "is for a model that predicts the next token of a text; remove it");
}

void require_running_text(const Batch& sample) {
  if (sample.targets[0][0].item<std::int64_t>() != ignored_target) return;
  throw BadKey("",
               "cuts rows short, which would part prompts from their completions, or leave only the padding on the "
               "left; remove it");
}

}  // namespace trainctl
