#pragma once

#include <optional>

#include "config/arguments.h"

/// How `eval`'s command line changes which data a stored recipe evaluates on.
namespace trainctl {

/// Takes DATA out of the files on the command line. The others are recipes.
std::optional<std::filesystem::path> take_data_argument(RecipeSources& sources);

/// Makes `data` the recipe's `val_dataset`, to be read as its own data was. Throws if that is a published set.
void evaluate_on(const std::filesystem::path& data, Node& recipe);

/// Evaluation data named on the command line replaces the stored recipe's, whichever keys each uses.
void drop_replaced_data(Node& recipe, const RecipeSources& sources);

}  // namespace trainctl
