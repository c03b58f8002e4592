#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/random.h"
#include "core/batch.h"

namespace trainctl {

class Layer;

enum class Mode : std::uint8_t { train, eval };

/// Sees every layer's outputs as the model runs.
class LayerObserver {
 public:
  virtual ~LayerObserver() = default;
  virtual void saw(const Layer& layer, const Tensors& outputs) = 0;
};

/// What attention layers keep of the positions so far, so that generation runs the model on the new ones alone.
struct AttentionCache {
  std::int64_t length = 0;
  std::map<const Layer*, std::pair<Tensor, Tensor>> keys_and_values;
};

/// What is wanted of the logits over a large vocabulary, which are made a chunk of rows at a time.
struct LogitReducer {
  /// From the logits of the rows from `first_row` on: a number for each row, their sum, or nothing.
  std::function<Tensor(const Tensor& logits, std::int64_t first_row)> reduce;
  bool is_sum = false;
};

/// What a layer may read besides its inputs.
struct Context {
  Mode mode = Mode::eval;
  RandomKey key;                 ///< Differs for every step, microbatch and layer.
  at::Device device = at::kCPU;  ///< Of the weights. Ids, targets and side inputs come on the host.
  const NamedTensors* side = nullptr;
  const Tensor* targets = nullptr;  ///< For a model that computes its own loss.
  LayerObserver* observer = nullptr;
  bool is_padding = false;
  AttentionCache* cache = nullptr;
  const Layer* skipped = nullptr;  ///< It passes its input on.
  const LogitReducer* reducer = nullptr;
  /// Under ZeRO stage 3, weights are freed between the passes, so a layer must keep no copy of them.
  bool frees_weights = false;
  using Memo = std::map<std::string, Tensors>;
  std::shared_ptr<Memo> memo = std::make_shared<Memo>();  ///< All copies of a batch's context share it.

  /// What `make` gave when a layer first asked for `name` in this batch. None of it may need a gradient.
  Tensors once(const std::string& name, const auto& make) const {
    if (const auto known = memo->find(name); known != memo->end()) return known->second;
    return memo->emplace(name, make()).first->second;
  }
  std::int64_t first_position() const { return cache != nullptr ? cache->length : 0; }
  /// Undefined if the batch has none of that name.
  Tensor side_input(std::string_view name) const {
    return side != nullptr && side->contains(name) ? side->find(name)->second : Tensor();
  }
};

/// A tensor that a layer keeps. It is a parameter if it requires a gradient, and otherwise a buffer.
struct OwnTensor {
  std::string name;  ///< Empty to take the layer's own.
  Tensor tensor;
  bool in_state_dict = true;  ///< False for what PyTorch calls a non-persistent buffer.
};

struct Child {
  std::string name;
  Layer* layer;
};

/// A node of the model tree. Two layers share a parameter by holding the same tensor.
class Layer {
 public:
  virtual ~Layer() = default;

  virtual std::string kind() const = 0;
  virtual Tensors forward(const Tensors& inputs, const Context& context) = 0;
  virtual std::vector<OwnTensor> tensors() const { return {}; }
  virtual std::vector<Child> children() const { return {}; }
  /// Whether `tensors` lists those of its children too, under other names than their paths.
  virtual bool names_all_tensors() const { return false; }

  /// Whether only matrix products read its input, so that it may be handed autocast's lower type.
  virtual bool multiplies_input() const { return false; }

  /// Sets the layer's own tensors as PyTorch does by default.
  virtual void initialize(RandomKey /*key*/) {}
  /// For export: moves what it does beyond the original architecture into that architecture's weights.
  virtual void fold() {}

  /// The PyTorch module that does the same with the same tensors, as a Python expression. Empty for a container.
  virtual std::string python() const { return {}; }
};

using LayerPtr = std::unique_ptr<Layer>;

/// `root` and every layer under it, parents first, each under its dotted path.
std::vector<Child> all_layers(Layer& root);

}  // namespace trainctl
