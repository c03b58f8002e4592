#pragma once

#include "base/assets.h"
#include "io/tensors/safetensors.h"
#include "train/run/stored_run.h"

namespace trainctl {

/// What `export` writes.
struct ExportFiles {
  std::string weights_name;
  StoredTensors weights;
  Assets texts;
};

/// The whole model, with its adapters merged in.
ExportFiles whole_model_files(const StoredRun& run, const Recipe& recipe, const Model& model);

/// The adapters and what else was trained, in PEFT's layout.
ExportFiles adapter_files(const StoredRun& run, const Recipe& recipe, const Model& model);

}  // namespace trainctl
