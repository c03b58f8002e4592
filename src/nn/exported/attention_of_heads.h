#pragma once

#include <optional>

#include "core/layer.h"

namespace trainctl {

/// PyTorch's `scaled_dot_product_attention`. Its inputs are queries, keys and values as [samples, heads, positions,
/// width], which differ at most in the number of heads, and perhaps a mask.
class AttentionOfHeads final : public Layer {
 public:
  struct Options {
    double dropout = 0;
    bool causal = false;
    std::optional<double> scale;
    /// Whether every view in the graph passes its gradient on, so that the tensor behind it may be used in its place.
    bool sees_through_views = false;
  };

  explicit AttentionOfHeads(const Options& options) : options_(options) {}

  std::string kind() const override { return "scaled_dot_product_attention"; }
  Tensors forward(const Tensors& inputs, const Context& context) override;

 private:
  /// By the tuned kernel. Undefined if that does not suit.
  Tensor attend_tuned(const Tensors& inputs, const Tensor& mask, const Context& context) const;

  Options options_;
};

}  // namespace trainctl
