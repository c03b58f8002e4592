#pragma once

#include "export/export_weights.h"

namespace trainctl {

/// Writes one ONNX file, by PyTorch's exporter in the program `python`.
void export_onnx(const std::string& checkpoint, const fs::path& file, const ExportOptions& options,
                 const std::string& python);

}  // namespace trainctl
