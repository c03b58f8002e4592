#pragma once

#include "base/assets.h"
#include "export/export_dtype.h"
#include "export/weight_rounding.h"
#include "io/tensors/safetensors.h"
#include "train/run/stored_run.h"

namespace trainctl {

/// What `export` writes.
struct ExportFiles {
  std::string weights_name;
  StoredTensors weights;
  Assets texts;
  /// The weights are read, merged and rounded only as they are written.
  std::shared_ptr<WeightRounding> rounding;
  ExportDtype dtype = ExportDtype::fp32;
  bool has_predict = false;  ///< In model.py.
};

/// A value that the weights' type cannot hold shows only now, and then leaves no folder behind.
void write_export(const ExportFiles& files, const fs::path& folder);

/// The type of a whole model's export, if none is asked for.
ExportDtype default_dtype(const StoredRun& run, const Model& model);

/// The whole model, with its adapters merged in.
ExportFiles whole_model_files(const StoredRun& run, const Recipe& recipe, const Model& model, ExportDtype dtype);

/// Logs what an export does to the scores of a run whose frozen weights were rounded.
void report_frozen_dtype(const StoredRun& run, const std::string& checkpoint);

/// The adapters and what else was trained, in PEFT's layout.
ExportFiles adapter_files(const StoredRun& run, const Recipe& recipe, const Model& model, ExportDtype dtype);

}  // namespace trainctl
