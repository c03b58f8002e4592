#pragma once

#include "export/export_files.h"
#include "export/export_weights.h"

namespace trainctl {

inline constexpr const char* model_card_file = "README.md";

/// Says what the model was trained on, how it scored, and how to load `files`.
std::string model_card(const StoredRun& run, const ExportFiles& files, const ExportOptions& options);

/// It starts with this, which tells it from a user's own README.
inline constexpr std::string_view model_card_mark = "<!-- Written by trainctl export. -->\n";

}  // namespace trainctl
