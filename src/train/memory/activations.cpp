#include "train/memory/activations.h"

#include <c10/util/ScopeExit.h>

#include <numeric>

#include "base/machine.h"
#include "core/snapshot.h"
#include "distributed/launch/session.h"
#include "nn/layers/stateless_layers.h"
#include "nn/logit_chunks.h"
#include "train/assembly/assemble_device.h"

namespace trainctl {

namespace {

struct LargestOutput final : LayerObserver {
  void saw(const Layer& /*layer*/, const Tensors& outputs) override {
    for (const Tensor& output : outputs) bytes = std::max(bytes, output.defined() ? output.nbytes() : 0);
  }

  std::size_t bytes = 0;
};

/// What a forward pass keeps for its backward pass, and the gradients that this then has in hand.
double kept_by_pass(const Model& model, const Batch& batch) {
  constexpr double gradients_in_hand = 2;
  LargestOutput largest;
  Context context = model.context_for_loss(batch, Mode::train);
  context.observer = &largest;
  Tensors outputs = model.objective->run_model(model, batch, context);
  // What letting go frees has none of the plans and buffers that libraries make on first use.
  const double before = process_memory().allocated;
  outputs.clear();
  return before - process_memory().allocated + (gradients_in_hand * static_cast<double>(largest.bytes));
}

/// A transformer's blocks are alike, so two of them tell what all would keep.
double kept_by_transformer(const Model& model, const Batch& batch) {
  std::vector<LayerPtr*> blocks;
  if (auto* root = dynamic_cast<Graph*>(model.root.get())) {
    for (Graph::Step& step : root->steps) {
      const auto* graph = dynamic_cast<const Graph*>(step.layer.get());
      if (graph != nullptr && graph != model.language_head) blocks.push_back(&step.layer);
    }
  }
  if (blocks.size() < 2) return kept_by_pass(model, batch);

  const auto with_blocks = [&](std::size_t count) {
    std::vector<LayerPtr> left_out;
    const auto put_back = c10::make_scope_exit([&] {
      for (std::size_t i = 0; i < left_out.size(); ++i) *blocks[count + i] = std::move(left_out[i]);
    });
    for (LayerPtr* block : std::span(blocks).subspan(count)) {
      left_out.push_back(std::exchange(*block, std::make_unique<Graph>()));
    }
    return kept_by_pass(model, batch);
  };
  const double with_two = with_blocks(2);
  const double of_all = with_two + (static_cast<double>(blocks.size() - 2) * (with_two - with_blocks(1)));
  auto& second = static_cast<Graph&>(**blocks[1]);
  if (!second.recomputes) return of_all;
  // The backward pass runs one block at a time in full.
  second.recomputes = false;
  const auto restore = c10::make_scope_exit([&] { second.recomputes = true; });
  return of_all + with_blocks(2) - with_two;
}

double tokens_in(const Batch& batch) {
  const auto is_token = batch.side.find("is_token");
  return is_token != batch.side.end() ? is_token->second.sum().item<double>()
                                      : static_cast<double>(batch.inputs[0].numel());
}

/// A chunk of logits, and the head's gradient from it.
double kept_by_language_head(const Model& model, const Batch& batch) {
  auto* head = dynamic_cast<Graph*>(model.language_head);
  if (head == nullptr) return 0;
  const auto rows = batch.targets.ne(ignored_target).sum().item<std::int64_t>();
  const std::int64_t chunks = std::max<std::int64_t>((rows - 1) / rows_in_a_chunk(*head, at::kCPU), 0) + 1;
  const std::int64_t floats = (rows / chunks * head->vocabulary) + count_parameters(gather_tensors(*head));
  return sizeof(float) * static_cast<double>(floats);
}

double measure_activations(const Model& model, const Batch& batch) {
  constexpr std::int64_t few = 2;
  if (model.transformers) {
    const Batch some = batch.slice(0, std::min(few, batch.size()));
    const double growth = tokens_in(batch) / std::max(tokens_in(some), 1.0);
    return (growth * kept_by_transformer(model, some)) + kept_by_language_head(model, batch);
  }
  // Some of what a convolution keeps does not grow with the batch.
  constexpr std::int64_t more = 8;
  if (batch.size() <= 2 * more) return kept_by_pass(model, batch);
  const double of_some = kept_by_pass(model, batch.slice(0, more));
  const double of_each = (kept_by_pass(model, batch.slice(0, 2 * more)) - of_some) / more;
  return of_some + (of_each * static_cast<double>(batch.size() - more));
}

/// Far more than the run can take: as if each number of a sample were a position that every layer keeps several copies
/// of.
double most_memory(const Assembly& run, std::int64_t samples) {
  constexpr double copies = 8;
  double widths = 0;
  double parameters = 0;
  for (const StoreEntry& entry : run.state.tensors) {
    parameters += static_cast<double>(entry.numel());
    if (entry.shape.size() > 1) widths += static_cast<double>(entry.shape[0] + entry.shape[1]);
  }
  const std::vector<std::int64_t>& shape = run.data.input_shape;
  // A vector of floats is one position, and an image has fewer in its wide layers.
  auto positions = static_cast<double>(c10::multiply_integers(shape));
  if (!run.data.has_integer_input()) positions = shape.size() < 2 ? 1 : positions / copies;
  return copies * sizeof(float) * (parameters + (static_cast<double>(samples) * positions * widths));
}

/// Trained parameters have a gradient, and frozen ones at least four bits.
double least_memory(const TensorStore& tensors) {
  double bytes = 0;
  for (const StoreEntry& entry : tensors) {
    bytes += static_cast<double>(entry.numel()) * (entry.tensor.requires_grad() ? 2.0 * sizeof(float) : 0.5);
  }
  return bytes;
}

}  // namespace

std::optional<double> activations_if_they_matter(Assembly& run, const Recipe& recipe, std::optional<Ranks> planned) {
  const Ranks ranks = planned.value_or(Ranks{dist::placement().world_size, dist::placement().local_world_size});
  const ParallelSettings& parallel = recipe->parallel;
  // The first stage of a pipeline keeps as many microbatches as there are stages.
  const std::int64_t copies = std::max<std::int64_t>(ranks.in_all / parallel.stages(ranks.in_all), 1);
  const std::int64_t parts = copies * parallel.microbatches(recipe->grad_accum.count);
  const Dataset& data = run.loader.value().dataset();
  const std::int64_t samples = std::min((recipe->train_batch_size + parts - 1) / parts, data.size());

  const auto room = static_cast<double>(memory_size());
  const bool is_sure_to_fit = static_cast<double>(ranks.on_this_machine) * most_memory(run, samples) < room;
  if (!planned && (is_sure_to_fit || recipe->device->is_gpu())) return std::nullopt;
  if (!planned && least_memory(run.state.tensors) / static_cast<double>(ranks.in_all) > room) return std::nullopt;

  std::vector<std::int64_t> first(static_cast<std::size_t>(samples));
  std::iota(first.begin(), first.end(), 0);
  const Batch batch = data.gather(first, recipe.key());
  const ZeroWeights zeros(tensors_of(run.state.tensors));
  TensorStore buffers = run.state.tensors;
  std::erase_if(buffers, [](const StoreEntry& entry) { return entry.is_parameter; });
  const Snapshot statistics(tensors_of(buffers));
  Model& model = run.state.model;
  // The two lower types are of one size.
  if (precision_of(recipe.hparams()) != Precision::fp32) model.lower_type = at::kBFloat16;
  const double bytes = measure_activations(model, batch);
  model.lower_type = at::kFloat;
  statistics.restore();
  return bytes;
}

}  // namespace trainctl
