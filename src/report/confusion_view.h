#pragma once

#include <string>

#include "base/files.h"

namespace trainctl {

/// A run's confusion.json as the page takes it: a JSON array with a dense matrix for each evaluator. Of more than
/// `most_classes`, it has those that are in the most mistakes. Throws if the file is damaged.
std::string confusion_views(const fs::path& file, std::size_t most_classes);

}  // namespace trainctl
