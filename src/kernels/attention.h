#pragma once

#include "base/random.h"
#include "core/batch.h"

namespace trainctl::kernels {

struct AttentionSettings {
  std::int64_t heads = 1;
  std::int64_t key_heads = 1;
  double scale = 1;
  double soft_cap = 0;  ///< A score becomes cap * tanh(score / cap). 0 for none.
  bool causal = false;
  double dropout = 0;
  RandomKey key;
  Tensor mask;  ///< [samples, positions], false for keys to pass over. Or undefined.
  /// The same for queries whose results are used. Those after a sample's last may give zeros, and pass no gradient on.
  Tensor wanted;
};

/// Whether `attention` can take these, and is faster than LibTorch's.
bool suits_attention(const Tensors& inputs, const AttentionSettings& settings);

/// Scaled dot-product self-attention. `inputs` are queries, keys and values as [samples, positions, heads x width], or
/// one tensor with the three side by side. The result has the queries' shape.
Tensor attention(const Tensors& inputs, const AttentionSettings& settings);
Tensor plain_attention(const Tensors& inputs, const AttentionSettings& settings);

}  // namespace trainctl::kernels
