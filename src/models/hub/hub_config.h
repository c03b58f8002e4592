#pragma once

#include "base/assets.h"
#include "config/fields.h"

namespace trainctl {

// A config.json that `transformers` wrote. `fields` are the keys that the architecture declares.

/// Throws for a key that is neither obeyed nor known to change nothing. `place` names the file.
void refuse_unknown_keys(const Node& config, const Fields& fields, bool is_causal, const std::string& place);

/// A value of None removes its key. Throws BadKey for an override that can have no effect.
void apply_config_overrides(Node& config, const Node& overrides, const Fields& fields);

/// Whether these overrides make the same weights give other outputs in evaluation.
bool changes_outputs(const Node& overrides);

}  // namespace trainctl
