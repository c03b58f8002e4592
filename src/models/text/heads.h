#pragma once

#include "core/objective_factory.h"
#include "models/text/backbone.h"

namespace trainctl {

/// The whole network: the backbone, and the head that an objective asks for.
Graph with_head(TextBackbone backbone, const Architecture& model, const Head& head);

/// The head's own layers, which pretrained weights may lack.
std::vector<std::string> head_layers(const Architecture& model, HeadKind kind);
/// The class of `transformers` that has this head.
std::string python_class_of(const Architecture& model, HeadKind kind);

}  // namespace trainctl
