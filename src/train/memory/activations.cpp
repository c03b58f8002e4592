#include "train/memory/activations.h"

#include <ATen/core/grad_mode.h>
#include <c10/util/ScopeExit.h>

#include <cmath>
#include <numeric>

#include "base/machine.h"
#include "core/snapshot.h"
#include "models/hub/pretrained.h"
#include "nn/layers/stateless_layers.h"
#include "nn/logit_chunks.h"
#include "train/assembly/assemble_device.h"
#include "train/memory/memory_plan.h"

namespace trainctl {

namespace {

struct MemoryWatcher final : LayerObserver {
  void saw(const Layer& /*layer*/, const Tensors& outputs) override {
    for (const Tensor& output : outputs) {
      if (output.defined()) largest_output = std::max(largest_output, static_cast<double>(output.nbytes()));
    }
    if (!at::GradMode::is_enabled()) most_allocated = std::max(most_allocated, process_memory().allocated);
  }

  double largest_output = 0;
  double most_allocated = 0;
};

/// With gradients, what a forward pass keeps for its backward pass. Without, the most that it holds between two layers.
double kept_by_pass(const Model& model, const Batch& batch) {
  // Gradients that a backward pass has in hand, or a layer's own buffers.
  constexpr double further_outputs = 2;
  const bool is_training = at::GradMode::is_enabled();
  MemoryWatcher watcher;
  Context context = model.context_for_loss(batch, is_training ? Mode::train : Mode::eval);
  context.observer = &watcher;
  Tensors outputs = model.objective->run_model(model, batch, context);
  // What is freed again has none of the plans and buffers that libraries make on first use.
  const double most = std::max(watcher.most_allocated, process_memory().allocated);
  outputs.clear();
  return most - process_memory().allocated + (further_outputs * watcher.largest_output);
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
  if (!at::GradMode::is_enabled()) return with_blocks(1);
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

/// Those whose lengths are nearest to the mean, so that they have the batch's share of padding.
Batch typical_samples(Batch batch, std::int64_t count) {
  const auto is_token = batch.side.find("is_token");
  if (is_token == batch.side.end()) return batch.slice(0, std::min(count, batch.size()));
  const Tensor lengths = is_token->second.flatten(1).sum(1).to(at::kDouble);
  const Tensor chosen = lengths.sub(lengths.mean()).abs().argsort().slice(0, 0, count);
  batch.transform([&](const Tensor& tensor) { return tensor.index_select(0, chosen); });
  return batch;
}

/// A chunk of logits, and the copy or the gradient that it makes of the head's float32 weights.
double kept_by_language_head(const State& state, const Batch& batch, double growth) {
  auto* head = dynamic_cast<Graph*>(state.model.language_head);
  if (head == nullptr) return 0;
  const bool has_16_bits = state.model.assets.contains(source_dtype_asset);
  std::int64_t float_weights = 0;
  for (const Tensor& weight : tensors_of(gather_tensors(*head))) {
    const auto is_same = [&](const StoreEntry& entry) { return entry.tensor.is_same(weight); };
    const std::optional<at::ScalarType> format = std::ranges::find_if(state.tensors, is_same)->placement.format;
    const bool is_float = !format || (format == at::kFloat && !has_16_bits);
    if (is_float && at::GradMode::is_enabled()) float_weights += weight.numel();
  }
  const auto rows = std::llround(growth * batch.targets.ne(ignored_target).sum().item<double>());
  const std::int64_t most = rows_in_a_chunk(head->vocabulary, float_weights, at::kCPU);
  const std::int64_t chunks = std::max<std::int64_t>((rows + most - 1) / most, 1);
  // A bias or a soft cap makes further copies.
  const std::int64_t copies = head->steps.size() > 1 ? 3 : 1;
  const std::int64_t logits = rows / chunks * head->vocabulary;
  return sizeof(float) * static_cast<double>((copies * logits) + float_weights);
}

/// For so many samples like those of `batch`.
double measure_activations(const State& state, const Batch& batch, std::int64_t samples) {
  const Model& model = state.model;
  const double growth = static_cast<double>(samples) / static_cast<double>(batch.size());
  if (model.transformers) {
    const Batch some = typical_samples(batch, 2);
    const double share = std::max(tokens_in(some), 1.0) / std::max(tokens_in(batch), 1.0);
    return (growth / share * kept_by_transformer(model, some)) + kept_by_language_head(state, batch, growth);
  }
  // Some of what a convolution keeps does not grow with the batch.
  constexpr std::int64_t few = 8;
  if (batch.size() < 2 * few) return growth * kept_by_pass(model, batch);
  const double of_few = kept_by_pass(model, batch.slice(0, few));
  const double of_each = (kept_by_pass(model, batch.slice(0, 2 * few)) - of_few) / few;
  return of_few + (of_each * static_cast<double>(samples - few));
}

Batch first_samples(const Dataset& data, std::int64_t count, std::optional<RandomKey> key) {
  constexpr std::int64_t enough = 256;
  std::vector<std::int64_t> first(static_cast<std::size_t>(std::min(count, enough)));
  std::iota(first.begin(), first.end(), 0);
  Batch batch = data.gather(first, key);
  batch.images.clear();  // Or all their tiles would be run.
  return batch;
}

/// A rank's share of one of its batches.
std::int64_t samples_at_a_time(const Loader& loader, std::int64_t ranks) {
  const std::int64_t parts = std::max<std::int64_t>(loader.batches_per_epoch(), 1) * ranks;
  return (loader.samples_per_epoch() + parts - 1) / parts;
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

std::optional<ActivationBytes> activations_if_they_matter(Assembly& run, const Recipe& recipe,
                                                          std::optional<Ranks> planned) {
  const Ranks ranks = planned.value_or(ranks_of_this_run());
  const ParallelSettings& parallel = recipe->parallel;
  // The first stage of a pipeline keeps as many microbatches as there are stages.
  const std::int64_t copies = std::max<std::int64_t>(ranks.in_all / parallel.stages(ranks.in_all), 1);
  const std::int64_t parts = copies * parallel.microbatches(recipe->grad_accum.count);
  const Dataset& data = run.loader.value().dataset();
  const std::int64_t samples = std::min((recipe->train_batch_size + parts - 1) / parts, data.size());

  std::int64_t most_samples = samples;
  for (const Evaluator& evaluator : run.evaluators) {
    most_samples = std::max(most_samples, samples_at_a_time(evaluator.loader, copies));
  }

  const auto room = static_cast<double>(memory_size());
  const bool is_sure_to_fit = static_cast<double>(ranks.on_this_machine) * most_memory(run, most_samples) < room;
  if (!planned && (is_sure_to_fit || recipe->device->is_gpu())) return std::nullopt;
  if (!planned && least_memory(run.state.tensors) / static_cast<double>(ranks.in_all) > room) return std::nullopt;

  const ZeroWeights zeros(tensors_of(run.state.tensors));
  TensorStore buffers = run.state.tensors;
  std::erase_if(buffers, [](const StoreEntry& entry) { return entry.is_parameter; });
  const Snapshot statistics(tensors_of(buffers));
  Model& model = run.state.model;
  // The two lower types are of one size.
  if (precision_of(recipe.hparams()) != Precision::fp32) model.lower_type = at::kBFloat16;
  ActivationBytes bytes{.training = measure_activations(run.state, first_samples(data, samples, recipe.key()), samples),
                        .samples = samples};
  const at::NoGradGuard no_grad;
  for (const Evaluator& evaluator : run.evaluators) {
    const std::int64_t count = samples_at_a_time(evaluator.loader, copies);
    if (count == 0) continue;
    const Batch batch = first_samples(evaluator.loader.dataset(), count, std::nullopt);
    bytes.evaluation = std::max(bytes.evaluation, measure_activations(run.state, batch, count));
  }
  model.lower_type = at::kFloat;
  statistics.restore();
  return bytes;
}

}  // namespace trainctl
