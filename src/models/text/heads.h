#pragma once

#include "core/objective_factory.h"
#include "models/text/backbone.h"

namespace trainctl {

/// The whole network: the backbone, and the head that an objective asks for.
Graph with_head(TextBackbone backbone, const Architecture& model, const Head& head);
/// The network of the family's XForTokenClassification. It gives [samples, positions, outputs].
Graph with_token_classifier(TextBackbone backbone, const Architecture& model, std::int64_t outputs);
/// The network of its XModel, without a pooler. It gives [samples, positions, width].
/// In both, what a position of padding holds is finite, and means nothing.
Graph last_hidden_state(TextBackbone backbone);

/// The head's own layers, which pretrained weights may lack.
std::vector<std::string> head_layers(const Architecture& model, HeadKind kind);
std::vector<std::string> token_classifier_layers(const Architecture& model);
/// The class of `transformers` that has this head.
std::string python_class_of(const Architecture& model, HeadKind kind);

}  // namespace trainctl
