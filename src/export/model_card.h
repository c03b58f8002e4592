#pragma once

#include "export/export_files.h"
#include "export/export_weights.h"

namespace trainctl {

inline constexpr const char* model_card_file = "README.md";

/// Says what the model was trained on, how it scored, and how to load `files`.
std::string model_card(const StoredRun& run, const ExportFiles& files, const ExportOptions& options);

/// Whether `model_card` wrote that file.
bool is_own_model_card(const fs::path& file);

}  // namespace trainctl
