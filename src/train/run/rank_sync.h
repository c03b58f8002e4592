#pragma once

#include "core/dataset.h"
#include "recipe/recipe.h"

namespace trainctl {

// Rank 0 looks after the run's folder and finds what it starts from. These tell the other ranks, so that they need no
// files but the data. Each is a collective, and does nothing in a process on its own.

/// Throws on a rank whose recipe differs from rank 0's in more than where its files are.
void require_same_recipe(const Recipe& recipe);
/// Compares the fingerprint, the size and the preprocessing. `key` is for the error.
void require_same_data(const Dataset& data, const std::string& fingerprint, const std::string& key);

void share_name(const Recipe& recipe);
void share_seed(const Recipe& recipe);

/// Throws on a rank that does not see what rank 0 writes in the folder.
void require_shared_folder(const fs::path& folder);

}  // namespace trainctl
