#pragma once

#include "nn/layers/weighted_layers.h"
#include "nn/transformer/attention.h"

namespace trainctl {

class Embedding final : public Layer {
 public:
  /// The vector of `padding` gets no gradient.
  Embedding(std::int64_t vocabulary, std::int64_t width, std::optional<std::int64_t> padding = std::nullopt)
      : weight(new_parameter({vocabulary, width})), padding_id(padding) {}

  std::string kind() const override { return "embedding"; }
  std::string python() const override { return cat("nn.Embedding(", weight.size(0), ", ", weight.size(1), ')'); }
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override { return {{"weight", weight}}; }
  void initialize(RandomKey key) override;

  Tensor weight;
  std::optional<std::int64_t> padding_id;
};

/// Adds a learned vector to each position of [samples, positions, width], or of the rows that DropPadding leaves.
class Positions final : public Layer {
 public:
  /// The rows before `first` are not used.
  Positions(std::int64_t length, std::int64_t width, std::int64_t first = 0)
      : weight(new_parameter({length, width})), first_(first) {}

  std::string kind() const override { return "positions"; }
  std::string python() const override { return cat("Positions(", weight.size(0), ", ", weight.size(1), ')'); }
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override { return {{"weight", weight}}; }
  void initialize(RandomKey key) override;

  Tensor weight;

 private:
  std::int64_t first_;
};

/// Adds the vector of each position's segment, which the side input `token_type_ids` gives.
class TokenTypes final : public Layer {
 public:
  TokenTypes(std::int64_t types, std::int64_t width) : table_(types, width) {}

  std::string kind() const override { return "embedding"; }
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override { return table_.tensors(); }

 private:
  Embedding table_;
};

/// Adds a parameter, which has the layer's own name. One of [1, positions, width] may have positions to spare.
class AddedParameter final : public Layer {
 public:
  explicit AddedParameter(at::IntArrayRef shape) : value_(new_parameter(shape)) {}

  std::string kind() const override { return "positions"; }
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override { return {{"", value_}}; }
  void initialize(RandomKey key) override;

 private:
  Tensor value_;
};

/// Puts a learned vector, which has the layer's own name, before the positions of [samples, positions, width].
class ClassToken final : public Layer {
 public:
  explicit ClassToken(std::int64_t width) : value_(new_parameter({1, 1, width})) {}

  std::string kind() const override { return "positions"; }
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override { return {{"", value_}}; }
  void initialize(RandomKey key) override;

 private:
  Tensor value_;
};

/// Takes [samples, positions, width] down to its first position.
struct FirstPosition final : Layer {
  std::string kind() const override { return "first_position"; }
  Tensors forward(const Tensors& inputs, const Context& /*context*/) override { return {inputs[0].select(1, 0)}; }
};

/// Takes [samples, positions, width] down to the last position before the padding. An empty text gives zeros.
struct LastToken final : Layer {
  std::string kind() const override { return "last_token"; }
  Tensors forward(const Tensors& inputs, const Context& context) override;
};

/// Multi-head attention of a sequence to itself, with the tensors of PyTorch's MultiheadAttention.
class SelfAttention final : public Layer {
 public:
  SelfAttention(std::int64_t width, const AttentionOptions& options)
      : input_(width, 3 * width), output_(width, width), attention_(options) {}

  std::string kind() const override { return "attention"; }
  std::string python() const override;
  Tensors forward(const Tensors& inputs, const Context& context) override;
  std::vector<OwnTensor> tensors() const override;
  void initialize(RandomKey key) override;

  Attention& attention() { return attention_; }

 private:
  Linear input_;
  Linear output_;
  Attention attention_;
};

}  // namespace trainctl
