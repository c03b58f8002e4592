#pragma once

#include "nn/graph.h"

namespace trainctl {

/// Below this, logits are no larger than a block's other activations.
inline constexpr std::int64_t large_vocabulary = 8192;

/// The most rows whose logits a language head makes at a time. `float_weights` is how many of its weights are float32,
/// if there is a backward pass.
std::int64_t rows_in_a_chunk(std::int64_t vocabulary, std::int64_t float_weights, at::Device device);

/// What the context's reducer makes of the head's logits for [rows, width], chunk by chunk.
Tensor reduce_in_chunks(Graph& head, const Tensor& rows, const Context& context);

}  // namespace trainctl
