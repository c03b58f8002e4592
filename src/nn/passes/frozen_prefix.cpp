#include "nn/passes/frozen_prefix.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <xxhash.h>

#include <algorithm>

#include "core/model.h"
#include "nn/graph_cuts.h"
#include "nn/layers/image_layers.h"
#include "nn/layers/lora_layer.h"
#include "nn/layers/norm_activation_layer.h"
#include "nn/transformer/attention.h"
#include "nn/transformer/token_layers.h"

namespace trainctl {

namespace {

template <class... Kinds>
bool is_one_of(const Layer& layer) {
  return (... || (dynamic_cast<const Kinds*>(&layer) != nullptr));
}

/// Whether it does the same in training and evaluation, to each sample alone. A layer that is not known here does not.
bool is_repeatable(const Layer& layer) {
  if (const auto* dropout = dynamic_cast<const Dropout*>(&layer)) return dropout->rate == 0;
  if (const auto* drop_path = dynamic_cast<const DropPath*>(&layer)) return drop_path->rate == 0;
  if (const auto* attention = dynamic_cast<const Attention*>(&layer)) return attention->options().dropout == 0;
  if (const auto* norm = dynamic_cast<const BatchNorm*>(&layer)) return norm->is_frozen;
  return is_one_of<Graph, Function, AffineLayer, ScaledNorm, LayerScale, Relu, NormActivationLayer, NormActivationLayer,
                   Add, Multiply, Flatten, MaxPool2d, AdaptiveAvgPool2d, AddedParameter, ClassToken, FirstPosition>(
      layer);
}

bool is_fixed(const Graph::Step& step) {
  const auto is_trained = [](const StoreEntry& entry) { return entry.tensor.requires_grad(); };
  return std::ranges::all_of(all_layers(*step.layer), [](const Child& child) { return is_repeatable(*child.layer); }) &&
         std::ranges::none_of(gather_tensors(*step.layer), is_trained);
}

std::int64_t size_of(Layer& layer) {
  std::int64_t count = 0;
  for (const StoreEntry& entry : gather_tensors(layer)) count += entry.numel();
  return count;
}

/// Keeps its steps' outputs under a hash of each sample. Kernels may round by the size of a batch, so the steps take
/// one sample at a time. Then a resumed run, whose cache starts empty, gets the bits of an unbroken one.
class CachedPrefix final : public Layer {
 public:
  CachedPrefix(Graph steps, PrefixReuse reuse) : steps_(std::move(steps)), reuse_(reuse) {}

  std::string kind() const override { return "frozen_prefix"; }
  std::vector<Child> children() const override { return steps_.children(); }

  Tensors forward(const Tensors& inputs, const Context& context) override {
    if (context.mode == Mode::train && !reuse_.in_training) return steps_.forward(inputs, context);
    const at::NoGradGuard no_grad;
    std::vector<std::vector<Tensor>> parts(steps_.outputs.size());
    for (const Tensor& sample : inputs[0].split(1)) {
      const Tensors outputs = outputs_for(sample.contiguous(), context);
      for (std::size_t i = 0; i < parts.size(); ++i) parts[i].push_back(outputs[i]);
    }
    Tensors joined;
    for (const std::vector<Tensor>& part : parts) joined.push_back(at::cat(part));
    return joined;
  }

 private:
  using Key = std::pair<std::uint64_t, std::uint64_t>;

  Tensors outputs_for(const Tensor& sample, Context context) {
    const auto [low, high] = XXH3_128bits_withSeed(sample.const_data_ptr(), sample.nbytes(), sample.size(-1));
    const Key key(low, high);
    if (const auto known = cache_.find(key); known != cache_.end()) return known->second;
    context.memo = std::make_shared<Context::Memo>();
    Tensors outputs = steps_.forward({sample}, context);
    for (Tensor& output : outputs) output = output.clone();  // A view would hold all that it is a part of.
    if (bytes_ >= reuse_.most_bytes) return outputs;
    for (const Tensor& output : outputs) bytes_ += static_cast<double>(output.nbytes());
    cache_.emplace(key, outputs);
    return outputs;
  }

  Graph steps_;
  PrefixReuse reuse_;
  std::map<Key, Tensors> cache_;
  double bytes_ = 0;
};

}  // namespace

bool reuse_frozen_prefix(Layer& root, PrefixReuse reuse) {
  auto* const graph = dynamic_cast<Graph*>(&root);
  if (graph == nullptr || graph->inputs.size() != 1) return false;
  std::vector<Graph::Step>& steps = graph->steps;
  const auto end = std::ranges::find_if_not(steps, is_fixed);
  std::int64_t frozen = 0;
  for (const Graph::Step& step : std::ranges::subrange(steps.begin(), end)) frozen += size_of(*step.layer);
  // A smaller prefix has large outputs, or too little work for one sample at a time.
  constexpr std::int64_t fewest_parameters = 1'000'000;
  if (frozen < fewest_parameters || 2 * frozen < size_of(root)) return false;

  const std::vector<std::string> edges = edges_across(*graph, static_cast<std::size_t>(end - steps.begin()));
  Graph prefix(graph->inputs);
  prefix.outputs = edges;
  prefix.steps.assign(std::move_iterator(steps.begin()), std::move_iterator(end));
  // Without a name, it adds nothing to those of its layers.
  steps.insert(steps.erase(steps.begin(), end),
               {"", std::make_unique<CachedPrefix>(std::move(prefix), reuse), graph->inputs, edges});
  return true;
}

}  // namespace trainctl
