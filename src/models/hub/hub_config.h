#pragma once

#include "base/assets.h"
#include "config/fields.h"

namespace trainctl {

// A config.json that `transformers` wrote. `fields` are the keys that the architecture declares.

/// The keys that are neither obeyed nor known to change nothing.
std::vector<const Node*> unknown_keys(const Node& config, const Fields& fields, bool is_causal);

/// Throws if there are any. `place` names the file.
void refuse_unknown_keys(const Node& config, const Fields& fields, bool is_causal, const std::string& place);

/// Copies to `known` the nulls of `config` that turn a default off, as Mistral's `sliding_window: null` does. Any other
/// null stands for the default. `fields` must still hold the defaults.
void keep_meant_nulls(Node& known, const Node& config, const Fields& fields);

/// A value of None removes its key, or makes it such a null. Throws BadKey for an override that can have no effect.
void apply_config_overrides(Node& config, const Node& overrides, const Fields& fields);

/// Whether these overrides make the same weights give other outputs in evaluation.
bool changes_outputs(const Node& overrides);

}  // namespace trainctl
