#pragma once

#include "models/text/architecture.h"
#include "nn/graph.h"

namespace trainctl {

/// From token ids to a vector for each token, in the rows that DropPadding leaves. A head restores the padding.
struct TextBackbone {
  Graph graph;
  Tensor embedding;
  /// A decoder's last layer. A head applies it to the positions that it reads, and spares the others.
  LayerPtr final_norm;
  std::string final_norm_name;
};

struct BackboneOptions {
  std::int64_t vocabulary = 0;
  bool gradient_checkpointing = false;
};

TextBackbone build_backbone(const Architecture& model, const EncoderSpec& spec, const BackboneOptions& options);
TextBackbone build_backbone(const Architecture& model, const DecoderSpec& spec, const BackboneOptions& options);

}  // namespace trainctl
