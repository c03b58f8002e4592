#pragma once

#include "config/fields.h"
#include "models/text/transformer_config.h"

namespace trainctl {

Kind from_pretrained_kind();

/// Reads the config.json of a text model that has been built, and whose `model_type` is therefore known.
std::unique_ptr<TransformerConfig> read_text_config(const Node& tree);

}  // namespace trainctl
