#pragma once

#include "base/assets.h"
#include "export/export_dtype.h"
#include "io/tensors/safetensors.h"
#include "train/run/stored_run.h"

namespace trainctl {

/// What `export` writes.
struct ExportFiles {
  std::string weights_name;
  StoredTensors weights;
  Assets texts;
};

/// The type of a whole model's export, if none is asked for.
ExportDtype default_dtype(const StoredRun& run, const Model& model);

/// The whole model, with its adapters merged in.
ExportFiles whole_model_files(const StoredRun& run, const Recipe& recipe, const Model& model, ExportDtype dtype);

/// The adapters and what else was trained, in PEFT's layout.
ExportFiles adapter_files(const StoredRun& run, const Recipe& recipe, const Model& model, ExportDtype dtype);

}  // namespace trainctl
