#pragma once

#include "config/fields.h"
#include "core/model_needs.h"
#include "models/text/transformer_config.h"

namespace trainctl {

Kind from_pretrained_kind();

/// For when an image model's weights are out of reach.
inline constexpr std::string_view scratch_advice = "to train from scratch, run trainctl init DATA crop_size=64";

/// Reads the config.json of a text model that has been built, and whose `model_type` is therefore known.
std::unique_ptr<TransformerConfig> read_text_config(const Node& tree);

/// What `from_pretrained` makes of a text model's name, before it loads the weights.
struct PretrainedText {
  Node config;
  ModelNeeds needs;
};

/// Throws for any other model.
PretrainedText describe_pretrained_text(const std::string& name);

}  // namespace trainctl
