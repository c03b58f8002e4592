// LibTorch's operators know nothing of padding, and draw their dropout from a generator with state. So each direction
// of each layer is a call of its own. Before it, a sample's tokens are moved to the front in the order in which that
// direction reads them. The padding then comes after every state that counts, wherever it lay.
#include "nn/layers/recurrent.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/gru.h>
#include <ATen/ops/lstm.h>

#include <array>
#include <cmath>

#include "core/autocast.h"
#include "core/device.h"
#include "kernels/cpu/pointwise/dropout.h"
#include "kernels/random_fill.h"
#include "nn/layers/weighted_layers.h"

namespace trainctl {
namespace {

/// For each sample of [samples, positions, width], the positions in its row of `indices`.
Tensor select_positions(const Tensor& values, const Tensor& indices) {
  const Tensor rows = indices.add(at::arange(values.size(0)).mul(values.size(1)).unsqueeze(1));
  return index_select(values.flatten(0, 1), 0, rows.flatten()).unflatten(0, indices.sizes());
}

/// The order in which one direction reads a batch. `mask` is undefined if nothing is padded.
class ScanOrder {
 public:
  ScanOrder(Tensor mask, bool is_reversed) : mask_(std::move(mask)), is_reversed_(is_reversed) {
    if (!mask_.defined()) return;
    lengths_ = mask_.sum(1, true);
    const Tensor tokens_so_far = mask_.cumsum(1);
    const Tensor steps = is_reversed ? lengths_.sub(tokens_so_far) : tokens_so_far.sub(1);
    const Tensor is_padding = mask_.logical_not();
    const std::int64_t longest = std::max<std::int64_t>(lengths_.max().item<std::int64_t>(), 1);
    position_of_step_ = steps.masked_fill(is_padding, mask_.size(1)).argsort(true, 1).slice(1, 0, longest);
    step_of_position_ = steps.masked_fill(is_padding, 0);
  }

  Tensor to_steps(const Tensor& inputs) const {
    if (mask_.defined()) return select_positions(inputs, position_of_step_);
    return is_reversed_ ? inputs.flip(1) : inputs;
  }

  Tensor to_positions(const Tensor& states) const {
    if (!mask_.defined()) return is_reversed_ ? states.flip(1) : states;
    const Tensor is_padding = to_device_of(mask_.logical_not().unsqueeze(2), states);
    return select_positions(states, step_of_position_).masked_fill(is_padding, 0);
  }

  Tensor final_state(const Tensor& states) const {
    if (!mask_.defined()) return states.select(1, -1);
    const Tensor is_empty = to_device_of(lengths_.eq(0), states);
    return select_positions(states, lengths_.sub(1).clamp_min(0)).squeeze(1).masked_fill(is_empty, 0);
  }

 private:
  Tensor mask_;
  bool is_reversed_;
  Tensor lengths_;
  Tensor position_of_step_;
  Tensor step_of_position_;
};

}  // namespace

Recurrent::Recurrent(std::int64_t input_size, const RecurrentOptions& options)
    : input_size_(input_size), options_(options) {
  const std::int64_t gates = (options.cell == RecurrentCell::lstm ? 4 : 3) * options.hidden_size;
  for (std::int64_t layer = 0; layer < options.num_layers; ++layer) {
    const std::int64_t inputs = layer == 0 ? input_size : options.directions() * options.hidden_size;
    for (std::int64_t direction = 0; direction < options.directions(); ++direction) {
      std::vector<Tensor> own = {new_parameter({gates, inputs}), new_parameter({gates, options.hidden_size})};
      if (options.bias) own.insert(own.end(), {new_parameter({gates}), new_parameter({gates})});
      weights_.push_back({.suffix = cat("_l", layer, direction == 1 ? "_reverse" : ""), .tensors = std::move(own)});
    }
  }
}

std::vector<OwnTensor> Recurrent::tensors() const {
  constexpr std::array<std::string_view, 4> names = {"weight_ih", "weight_hh", "bias_ih", "bias_hh"};
  std::vector<OwnTensor> all;
  for (const auto& [suffix, own] : weights_) {
    for (std::size_t i = 0; i < own.size(); ++i) all.push_back({cat(names.at(i), suffix), own[i]});
  }
  return all;
}

void Recurrent::initialize(RandomKey key) {
  const double bound = 1 / std::sqrt(static_cast<double>(options_.hidden_size));
  for (const OwnTensor& own : tensors()) kernels::fill_uniform(own.tensor, key.with(own.name), -bound, bound);
}

std::string Recurrent::python() const {
  std::string call =
      cat(options_.cell == RecurrentCell::lstm ? "LSTM(" : "GRU(", input_size_, ", ", options_.hidden_size);
  if (options_.num_layers > 1) call += cat(", num_layers=", options_.num_layers, ", dropout=", options_.dropout);
  if (options_.bidirectional) call += ", bidirectional=True";
  if (!options_.bias) call += ", bias=False";
  if (options_.gives_final_state) call += ", gives_final_state=True";
  return call + ')';
}

Tensor Recurrent::scan(const Tensor& sequences, const Weights& weights) const {
  const Tensor zeros = sequences.new_zeros({1, sequences.size(0), options_.hidden_size});
  // Only in training mode does cuDNN keep what its backward pass needs.
  const bool train = at::GradMode::is_enabled();
  constexpr std::int64_t layers = 1;
  constexpr double dropout = 0;
  constexpr bool bidirectional = false;
  constexpr bool batch_first = true;
  if (options_.cell == RecurrentCell::gru) {
    return std::get<0>(
        at::gru(sequences, zeros, weights.tensors, options_.bias, layers, dropout, train, bidirectional, batch_first));
  }
  return std::get<0>(at::lstm(sequences, {zeros, zeros}, weights.tensors, options_.bias, layers, dropout, train,
                              bidirectional, batch_first));
}

Tensors Recurrent::forward(const Tensors& inputs, const Context& context) {
  // Rounding adds up along a sequence, and oneDNN has no LSTM of 16 bits for many processors.
  const NoAutocast exact;
  std::vector<ScanOrder> orders;
  orders.emplace_back(context.side_input("attention_mask"), false);
  if (options_.bidirectional) orders.emplace_back(context.side_input("attention_mask"), true);

  Tensor values = widened(inputs[0]);
  auto weights = weights_.begin();
  for (std::int64_t layer = 0; layer < options_.num_layers; ++layer) {
    if (layer > 0 && options_.dropout > 0 && context.mode == Mode::train) {
      values = kernels::plain_dropout(values, context.key.with(layer), options_.dropout);
    }
    const bool is_final = options_.gives_final_state && layer + 1 == options_.num_layers;
    std::vector<Tensor> directions;
    for (const ScanOrder& order : orders) {
      const Tensor states = scan(order.to_steps(values), *weights++);
      directions.push_back(is_final ? order.final_state(states) : order.to_positions(states));
    }
    values = at::cat(directions, -1);
  }
  return {values};
}

Tensors MaskedMean::forward(const Tensors& inputs, const Context& context) {
  const NoAutocast exact;
  const Tensor values = widened(inputs[0]);
  const Tensor mask = context.side_input("attention_mask");
  if (!mask.defined()) return {values.mean(1)};
  const Tensor is_token = to_device_of(mask, values).unsqueeze(2);
  return {values.masked_fill(is_token.logical_not(), 0).sum(1).div(is_token.sum(1).clamp_min(1))};
}

}  // namespace trainctl
