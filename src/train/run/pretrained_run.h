#pragma once

#include "checkpoint/checkpoint.h"

namespace trainctl {

/// Whether a command's CHECKPOINT is a model in Hugging Face's layout: a folder with a config, or a Hub id. What looks
/// like a mistyped path is not sent to the Hub. Throws for a Hub id that is of no model either.
bool names_pretrained_model(const std::string& source);

/// A checkpoint without weights that stands for such a text model. Its recipe names the model in `from_pretrained`.
Checkpoint checkpoint_for_pretrained(const std::string& source);

}  // namespace trainctl
