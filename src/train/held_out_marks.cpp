#include "train/held_out_marks.h"

#include <ATen/ops/arange.h>

#include <algorithm>
#include <cmath>

#include "base/log.h"
#include "core/dataset.h"

namespace trainctl {

Numbers held_out_marks(const Holdout& split) {
  constexpr std::int64_t most_marks = 8;
  if (!split.held_out || split.held_out->is_sequential()) return {};
  const std::int64_t size = split.held_out->size();
  const std::int64_t count = std::min(most_marks, size);
  Numbers marks = {{"samples", size}};
  for (std::int64_t mark = 0; mark < count; ++mark) {
    const Batch sample = split.held_out->gather(std::vector{mark * size / count}, std::nullopt);
    const Tensor values = sample.inputs[0].flatten().to(at::kDouble).nan_to_num(0, 0, 0);
    // Each place has its own weight, so that two categories differ.
    marks[cat(mark)] = values.dot(at::arange(values.numel(), at::kDouble).cos()).item<double>();
  }
  return marks;
}

void warn_of_other_split(const Checkpoint& checkpoint, const Holdout& split, const Numbers& marks) {
  if (marks.empty()) return;
  const auto before = [&](const std::string& name) { return checkpoint.number(held_out_component, name); };
  const bool looks_the_same =
      checkpoint.data.input_shape == split.kept->info().input_shape &&
      checkpoint.data.samples + std::llround(before("samples")) == split.kept->size() + split.held_out->size();
  // Another processor may round a resized image otherwise.
  const auto differs = [&](const auto& mark) { return std::abs(mark.second - before(mark.first)) > 1e-2; };
  if (looks_the_same && std::ranges::any_of(marks, differs)) {
    log::warning(
        "val_fraction holds out other samples than it did for the checkpoint, so the model may be scored on some that "
        "it "
        "was trained on; keep the seed, val_fraction and the order of the data, or use val_dataset");
  }
}

}  // namespace trainctl
