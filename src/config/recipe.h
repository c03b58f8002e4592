#pragma once

#include <memory>

#include "config/arguments.h"
#include "config/fields.h"

namespace trainctl {

/// Lays the files and overrides of `sources` over `base`, and reads the result into `hparams`, an object of the kind
/// `root`. Returns the values as written, with their origins. Throws one Error with every problem found.
Node read_recipe(Hparams& hparams, const Kind& root, const RecipeSources& sources,
                 Node base = Node::of(Node::Kind::mapping));

}  // namespace trainctl
