#include "export/onnx.h"

#include <limits>
#include <random>

#include "base/log.h"
#include "base/mapped_file.h"
#include "base/program.h"
#include "base/signals.h"
#include "export/export_files.h"
#include "export/local_paths.h"
#include "export/python_sources.h"
#include "models/hub/hub_config.h"

namespace trainctl {
namespace {

void require_place_for_onnx(const fs::path& file, const std::string& checkpoint, bool may_overwrite) {
  std::error_code absent;
  if (!file.has_filename() || (path_exists(file) && !fs::is_regular_file(file, absent))) {
    throw Error(ExitCode::bad_recipe, file, ": is not a regular file; name one such as model.onnx");
  }
  if (fs::equivalent(file, checkpoint, absent)) {
    throw Error(ExitCode::bad_recipe, file, ": is the checkpoint; name another file");
  }
  if (path_exists(file) && !may_overwrite) {
    throw Error(ExitCode::bad_recipe, file, ": exists already; name a new file, or add --overwrite");
  }
}

bool suits_onnx(const DataInfo& data, const ExportFiles& files) {
  const bool is_encoder = data.target.kind == TargetKind::tags || data.text.sentences;
  return is_encoder ? files.texts.contains(config_file) : files.has_predict && !data.target.is_dense();
}

std::string python_remedy(const DataInfo& data, const ExportFiles& files) {
  std::string packages = "torch safetensors onnxscript onnxruntime";
  if (files.texts.contains(config_file)) {
    packages += data.kind == DataKind::text ? " transformers" : " transformers timm";
  }
  if (data.text.sentences) packages += " sentence-transformers";
  return cat("ONNX is written by PyTorch's exporter, in Python; run `pip install ", packages,
             "`, or name a Python that has them with --python");
}

}  // namespace

void export_onnx(const std::string& checkpoint, const fs::path& file, const ExportOptions& options,
                 const std::string& python) {
  const StoredRun run(checkpoint);
  require_place_for_onnx(file, run.name, options.may_overwrite);
  const Model model = model_to_export(run, options);
  ExportFiles files = whole_model_files(run, run.recipe, model, ExportDtype::fp32);
  hide_local_paths(files.texts);
  const DataInfo& data = run.checkpoint.data;
  if (!suits_onnx(data, files)) {
    throw Error(ExitCode::bad_recipe, run.name,
                ": ONNX is for entities, embeddings, and models whose exported folder has a `predict` of classes or "
                "numbers; export this one to a folder");
  }
  try {
    require_program(python);
  } catch (const BadValue&) {
    throw Error(ExitCode::environment, python, ": no such program. ", python_remedy(data, files));
  }

  catch_stop_signals();
  const ScratchFile scratch(fs::temp_directory_path() / ("trainctl-onnx-" + hex(std::random_device{}())));
  make_folder(scratch.path());
  fs::permissions(scratch.path(), fs::perms::owner_all);
  // Python imports from its script's folder, so the checkpoint's files go in another.
  const fs::path folder = scratch.path() / "export";
  const fs::path script = scratch.path() / "to_onnx.py";
  const fs::path converted = scratch.path() / "model.onnx";
  write_export(files, folder);
  write_file(script, python_sources::to_onnx);
  const std::string failure = run_program({python, script, folder, converted}, "", std::numeric_limits<double>::max());
  throw_if_stop_requested();
  if (failure == "exited with 3") throw Error(ExitCode::environment, python_remedy(data, files));
  if (!failure.empty()) {
    throw Error(ExitCode::environment, "PyTorch's exporter ", failure,
                ", for the reason above; try a newer PyTorch, or export to a folder");
  }
  write_file(file, MappedFile(converted).bytes());
  report_frozen_dtype(run, checkpoint);
  log::info("wrote ", file, run.name == checkpoint ? "" : ", from " + run.name);
}

}  // namespace trainctl
