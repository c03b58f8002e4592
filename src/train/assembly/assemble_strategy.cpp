#include "train/assembly/assemble_strategy.h"

#include "base/log.h"
#include "distributed/launch/config.h"
#include "distributed/launch/session.h"
#include "io/torch_export/exported_graph.h"
#include "parallel/data_parallel.h"
#include "parallel/pipeline.h"
#include "parallel/single_process.h"
#include "parallel/synchronised_norm.h"

namespace trainctl {

namespace {

/// The ranks that hold the same stage as this one.
dist::Group copies_of_this_stage(int stages) {
  std::vector<int> ranks;
  for (int rank = dist::get_rank() % stages; rank < dist::get_world_size(); rank += stages) ranks.push_back(rank);
  return dist::group_of(ranks);
}

}  // namespace

BatchShare batch_share(const Recipe& recipe) {
  const std::int64_t stages = recipe->parallel.stages(dist::get_world_size());
  return {dist::get_rank() / stages, std::max<std::int64_t>(dist::get_world_size() / stages, 1)};
}

std::unique_ptr<Strategy> build_strategy(const Recipe& recipe, State& state, const Dataset& training_data) {
  ParallelSettings settings = recipe->parallel;
  if (recipe->grad_accum.is_automatic ||
      std::ranges::any_of(recipe->algorithms.all(), &AlgorithmHparams::leaves_parameters_unused)) {
    settings.sync_strategy = SyncStrategy::forced_sync;
  }
  const auto stages = static_cast<int>(settings.stages(dist::get_world_size()));
  try {
    settings.require_fit(dist::get_world_size(), recipe->step());
    const dist::Group copies = copies_of_this_stage(stages);
    if (settings.sync_batch_norm && synchronise_batch_norms(*state.model.root, copies) == 0) {
      throw BadKey("sync_batch_norm", "the model has no batch norm that can be synchronised; remove this key",
                   state.model.root->kind() == "exported" ? in_place_advice : "");
    }
    if (settings.zero_stage() == 3 && state.model.root->names_all_tensors()) {
      throw BadKey("deepspeed.zero_optimization.stage",
                   "an exported model has no blocks to gather one by one; write 2");
    }
    if (settings.zero_stage() == 3 && state.model.objective->runs_model_unevenly()) {
      throw BadKey("deepspeed.zero_optimization.stage",
                   "ranks evaluate different numbers of tiles, and stage 3 needs them in step; write 2");
    }
    if (stages > 1 && state.model.objective->runs_model_itself()) {
      throw BadKey("pipeline", "the objective runs the whole model itself; remove this key, or use ZeRO");
    }
    if (stages > 1) {
      return std::make_unique<Pipeline>(settings, copies, state,
                                        training_data.gather(std::vector<std::int64_t>{0}, std::nullopt));
    }
  } catch (const BadKey& error) {
    throw recipe.error_in("", error);
  }
  const std::int64_t microbatches = settings.microbatches(recipe->grad_accum.count);
  if (dist::is_distributed()) return std::make_unique<DataParallel>(settings, microbatches, state);
  if (settings.pipeline) {
    log::info("one process runs the whole model; for the pipeline, add -n ", settings.pipeline->stages);
  }
  return std::make_unique<SingleProcess>(microbatches);
}

}  // namespace trainctl
