#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "export/export_dtype.h"

namespace trainctl {

struct Model;
struct StoredRun;

struct ExportOptions {
  bool may_overwrite = false;
  bool is_adapter = false;
  bool is_averaged = false;
  bool is_unaveraged = false;
  std::optional<ExportDtype> dtype;
};

/// With the weights that the options ask for.
Model model_to_export(const StoredRun& run, const ExportOptions& options);

/// Writes the weights as Python names them, and what is needed to use them.
void export_weights(const std::string& checkpoint, const fs::path& folder, const ExportOptions& options);

}  // namespace trainctl
