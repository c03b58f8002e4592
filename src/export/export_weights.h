#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "export/export_dtype.h"

namespace trainctl {

struct ExportOptions {
  bool may_overwrite = false;
  bool is_adapter = false;
  bool is_averaged = false;
  bool is_unaveraged = false;
  std::optional<ExportDtype> dtype;
};

/// Writes the weights as Python names them, and what is needed to use them.
void export_weights(const std::string& checkpoint, const fs::path& folder, const ExportOptions& options);

}  // namespace trainctl
