#pragma once

#include <string>

#include "config/fields.h"
#include "config/problems.h"

namespace trainctl {

/// Reads a mapping in canonical form (see layers.h) into `hparams`, and resolves it.
void read_hparams(Hparams& hparams, const Node& mapping, Problems& problems);

/// Every key with its value, in the order that `describe` gives. Origins are copied from `written`, if it is given.
Node dump_hparams(Hparams& hparams, const Node* written = nullptr);

/// Why `name` cannot be chosen from `registry`, and what can.
std::string unknown_entry_message(const Registry& registry, std::string_view name);

/// "at least 0 and below 1"; empty without limits.
std::string limits_text(const FieldOptions& options);

}  // namespace trainctl
