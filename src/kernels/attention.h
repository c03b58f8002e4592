#pragma once

#include <optional>

#include "base/random.h"
#include "core/batch.h"

namespace trainctl::kernels {

/// Samples that lie end to end, each with only its first positions.
struct Packing {
  Tensor offsets;              ///< The row that each sample starts at, and the number of rows, as int64.
  std::int64_t positions = 0;  ///< Of a sample with its padding. Masks, the bias and dropout's draws go by this.
};

struct AttentionSettings {
  std::int64_t heads = 1;
  std::int64_t key_heads = 1;
  double scale = 1;
  double soft_cap = 0;  ///< A score becomes cap * tanh(score / cap). 0 for none.
  bool causal = false;
  std::int64_t window = 0;  ///< A query sees the keys that are less than this far from it. 0 for all.
  double dropout = 0;
  RandomKey key;
  Tensor mask;  ///< [samples, positions], false for keys to pass over. Or undefined.
  /// The same for queries whose results are used. Those after a sample's last may give zeros, and pass no gradient on.
  Tensor wanted;
  /// [heads, 2 x positions - 1], or undefined. Column `positions - 1 + query - key` is added to a score, after the cap.
  Tensor bias;
  /// It broadcasts to [samples, heads, queries, keys], and is added to the scores. It gets no gradient, and does not go
  /// with a `packing`. A query whose scores are then all minus infinity gives zeros, as in PyTorch. Or undefined.
  Tensor additive_mask;
  std::optional<Packing> packing;
};

/// Whether `attention` can take these, and is faster than LibTorch's.
bool suits_attention(const Tensors& inputs, const AttentionSettings& settings);

/// Scaled dot-product self-attention. `inputs` are queries, keys and values as [samples, positions, heads x width], or
/// one tensor with the three side by side. With a `packing` they are [rows, heads x width]. The result has the queries'
/// shape.
Tensor attention(const Tensors& inputs, const AttentionSettings& settings);
Tensor plain_attention(const Tensors& inputs, const AttentionSettings& settings);

/// Whether `cached_attention` can take these queries, keys and values.
bool suits_cached_attention(const Tensors& inputs, const AttentionSettings& settings);

/// `attention` for the positions that follow `past` others, without a gradient. `cache` is keys and values as [samples,
/// heads, room, width], contiguous and in the matmuls' type. It has those of the past, and gets the new ones.
Tensor cached_attention(const Tensors& inputs, const AttentionSettings& settings, const Tensors& cache,
                        std::int64_t past);

/// Such a bias as [heads, queries, keys].
Tensor bias_matrices(const Tensor& bias);

}  // namespace trainctl::kernels
