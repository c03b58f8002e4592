#pragma once

#include "core/device.h"
#include "core/layer.h"

namespace trainctl {

// Most of a transformer works on each position alone, and need not see the padding. The side input `is_token` says
// which positions are none. Without it, these change nothing.

/// Which rows of the flattened [samples, positions] are worked on, on the model's device. Undefined for all. Some
/// padding stays, so that few different sizes occur. On a GPU it comes after all the tokens.
Tensor unpadded_rows(const Context& context);

/// Those rows of a tensor of [samples, positions] that is on the host, such as the token ids.
Tensor without_padding(const Tensor& on_host, const Context& context);

/// On the CPU: where each sample starts among those rows, and where the last ends. Undefined unless each sample's rows
/// are its first positions, and its first key is not masked.
Tensor sample_offsets(const Context& context);

/// On a GPU: where each sequence starts among those rows, and where the last ends, as int32. The padding that stays
/// makes sequences of its own.
Tensor sequence_offsets(const Context& context);

/// From such rows back to [samples, positions, width], with zeros for the others.
Tensor with_padding(const Tensor& values, const Tensor& rows, const Context& context);

/// In generation, prompts of uneven length are padded on the left, where the side input `attention_mask` is false. That
/// mask covers the cache too. This gives the positions of the new tokens among their samples' real ones, as [samples,
/// positions] on the host. Undefined without a cache or a mask.
Tensor left_padded_positions(const Context& context);

/// It takes the token ids, so that not even the embeddings see the padding.
struct DropPadding final : Layer {
  std::string kind() const override { return "drop_padding"; }
  Tensors forward(const Tensors& inputs, const Context& context) override {
    return {without_padding(inputs[0], context)};
  }
};

struct RestorePadding final : Layer {
  std::string kind() const override { return "restore_padding"; }
  Tensors forward(const Tensors& inputs, const Context& context) override {
    return {with_padding(inputs[0], unpadded_rows(context), context)};
  }
};

}  // namespace trainctl
