#pragma once

#include "config/fields.h"
#include "core/model_needs.h"

namespace trainctl {

Kind from_pretrained_kind();

/// What `from_pretrained` makes of a text model's name, before it loads the weights.
struct PretrainedText {
  Node config;
  ModelNeeds needs;
};

/// Throws for any other model.
PretrainedText describe_pretrained_text(const std::string& name);

}  // namespace trainctl
