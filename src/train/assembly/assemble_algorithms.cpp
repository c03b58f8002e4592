#include "train/assembly/assemble_algorithms.h"

#include "base/log.h"
#include "distributed/launch/config.h"
#include "train/assembly/assemble_strategy.h"

namespace trainctl {
namespace {

std::string path_of(const Selection::Entry& entry) { return "algorithms." + entry.name; }

}  // namespace

void rewrite_model(const Recipe& recipe, Model& model, bool reports) {
  for (const Selection::Entry& entry : in_acting_order(recipe->algorithms)) {
    const std::size_t before = model.surgery.size();
    recipe.within(path_of(entry), [&] { algorithm_of(entry).rewrite(model, recipe.key().with(path_of(entry))); });
    const auto counts = std::span(model.surgery).subspan(before);
    const bool has_acted = std::ranges::any_of(counts, [](const auto& count) { return count.second > 0; });
    if (has_acted && algorithm_of(entry).changes_model()) model.has_own_architecture = true;
    if (reports && !counts.empty() && !has_acted) {
      log::warning(path_of(entry), ": finds no layer to act on, so it has no effect; see trainctl describe ",
                   split(entry.name, "+")[0]);
    }
  }
}

SampleTransform sample_transforms(const Recipe& recipe, const DataInfo& data) {
  std::vector<std::pair<std::string, SampleTransform>> transforms;
  for (const Selection::Entry& entry : in_acting_order(recipe->algorithms)) {
    SampleTransform transform =
        recipe.within(path_of(entry), [&] { return algorithm_of(entry).sample_transform(data); });
    if (transform) transforms.emplace_back(entry.name, std::move(transform));
  }
  if (transforms.empty()) return nullptr;
  const bool has_two_views = data.kind == DataKind::images && data.inputs.size() == 2;
  return [transforms, has_two_views](Batch& batch, std::span<const std::int64_t> indices, RandomKey key) {
    for (const auto& [name, transform] : transforms) transform(batch, indices, key.with(name));
    if (!has_two_views) return;
    std::swap(batch.inputs[0], batch.inputs[1]);
    for (const auto& [name, transform] : transforms) transform(batch, indices, key.with(name).with("view2"));
    std::swap(batch.inputs[0], batch.inputs[1]);
  };
}

void add_algorithms(Assembly& assembly, const Recipe& recipe) {
  const Loader& loader = assembly.loader.value();
  const BatchShare share = batch_share(recipe);
  assembly.state.data_rank = share.index;
  assembly.state.data_ranks = share.count;
  AlgorithmSite site{
      .state = assembly.state,
      .data = assembly.data,
      .sample_batch = [&] { return loader.dataset().gather(std::vector<std::int64_t>{0}, std::nullopt); },
      .batches_per_epoch = loader.batches_per_epoch(),
      .is_pipelined = recipe->parallel.stages(dist::get_world_size()) > 1,
      .shards_gradients = dist::is_distributed() && recipe->parallel.zero_stage() >= 2,
      .microbatches = recipe->grad_accum.count,
      .least_shape = assembly.data.input_shape};
  if (const SampleTransform transform = sample_transforms(recipe, assembly.data)) {
    Batch sample = site.sample_batch();
    transform(sample, std::vector<std::int64_t>{0}, recipe.key());
    site.least_shape = sample.inputs[0].sizes().slice(1).vec();
  }
  for (const Selection::Entry& entry : in_acting_order(recipe->algorithms)) {
    if (site.shards_gradients && algorithm_of(entry).leaves_parameters_unused()) {
      throw recipe.error_at(
          path_of(entry),
          "leaves some parameters without a gradient, which ZeRO stages 2 and 3 cannot take; use stage 1");
    }
    site.key = recipe.key().with(path_of(entry));
    std::unique_ptr<Algorithm> algorithm =
        recipe.within(path_of(entry), [&] { return algorithm_of(entry).build(site); });
    if (algorithm) assembly.hooks.add(path_of(entry), std::move(algorithm));
    site.earlier.push_back(split(entry.name, "+")[0]);
  }
}

}  // namespace trainctl
