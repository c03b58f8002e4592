#pragma once

#include "core/objective_factory.h"
#include "models/text/backbone.h"

namespace trainctl {

/// The whole network: the backbone, and the head that an objective asks for. `sentences` is for pooling.
Graph with_head(TextBackbone backbone, const Architecture& model, const Head& head,
                const SentenceEncoding* sentences = nullptr);

/// The head's own layers, which pretrained weights may lack.
std::vector<std::string> head_layers(const Architecture& model, HeadKind kind);
/// The layer that has an output for each label. Empty for a head without labels.
std::string label_layer(const Architecture& model, HeadKind kind);
/// The class of `transformers` that has this head.
std::string python_class_of(const Architecture& model, HeadKind kind);

}  // namespace trainctl
