#include "train/assembly/prefix_reuse.h"

#include <numeric>

#include "base/log.h"
#include "base/machine.h"
#include "distributed/launch/config.h"
#include "nn/passes/frozen_prefix.h"

namespace trainctl {

namespace {

/// Of so many images, a flip alone changes one all but surely.
bool is_augmented(const Dataset& dataset) {
  constexpr std::int64_t tried = 16;
  std::vector<std::int64_t> indices(static_cast<std::size_t>(std::min(tried, dataset.size())));
  std::iota(indices.begin(), indices.end(), 0);
  const auto images = [&](std::int64_t seed) { return dataset.gather(indices, RandomKey(seed)).inputs[0]; };
  return !images(0).equal(images(1));
}

}  // namespace

void reuse_frozen_layers(Assembly& run, const Recipe& recipe, const MemoryPlan& memory) {
  Model& model = run.state.model;
  const bool has_frozen_weights =
      std::ranges::any_of(run.state.tensors, [](const StoreEntry& entry) { return entry.placement.is_frozen; });
  if (!has_frozen_weights || !run.data.takes_images() || !model.device.is_cpu() || dist::is_distributed()) return;
  // The other algorithms change the images, or put other weights in for a while.
  const auto only_changes_targets = [](const auto& entry) { return entry.name == "label_smoothing"; };
  if (!std::ranges::all_of(recipe->algorithms.entries, only_changes_targets)) return;

  // Other runs may share the machine.
  constexpr double share_of_memory = 0.125;
  const PrefixReuse reuse{.in_training = !is_augmented(run.loader.value().dataset()),
                          .most_bytes = share_of_memory * (static_cast<double>(memory_size()) - memory.peak())};
  if (!reuse.in_training && run.evaluators.empty()) return;
  if (!reuse_frozen_prefix(*model.root, reuse)) return;
  log::info("frozen layers run once for each ", reuse.in_training ? "" : "held-out ", "image, and keep up to ",
            memory_text(reuse.most_bytes), " of results");
}

}  // namespace trainctl
