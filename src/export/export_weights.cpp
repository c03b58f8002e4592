#include "export/export_weights.h"

#include "base/log.h"
#include "export/export_files.h"
#include "export/local_paths.h"
#include "export/model_card.h"
#include "export/model_script.h"
#include "export/traced_graph.h"
#include "objectives/dense/python_scripts.h"
#include "remote/base_weights.h"
#include "train/run/run_folder.h"

namespace trainctl {
namespace {

bool starts_with_mark(const fs::path& file, std::string_view mark) {
  return path_exists(file) && File::to_read(file, ExitCode::environment).take(mark.size()) == mark;
}

bool is_earlier_script(const fs::path& file) {
  return file.filename() == "model.py" ? is_model_script(file) : starts_with_mark(file, dense_script_mark);
}

/// Not even --overwrite replaces the user's code.
void refuse_users_scripts(const fs::path& folder, const ExportFiles& files) {
  for (const char* name : {"model.py", "predict.py"}) {
    if (!files.texts.contains(name) || !path_exists(folder / name) || is_earlier_script(folder / name)) continue;
    throw Error(ExitCode::bad_recipe, folder / name,
                ": exists already, and is not an earlier export's; rename it, or name another folder");
  }
}

/// They are not removed, since they may be the user's own.
void refuse_leftovers(const fs::path& folder, const ExportFiles& files) {
  std::vector<std::string> names = {"config.json",
                                    "labels.json",
                                    "tokenizer.json",
                                    "gaudi_config.json",
                                    "generation_config.json",
                                    "chat_template.jinja",
                                    "special_tokens_map.json",
                                    "added_tokens.json",
                                    "modules.json",
                                    "preprocessor_config.json",
                                    "threshold.json",
                                    "quantiles.json",
                                    "activation.json",
                                    "heads.json",
                                    "detector.json",
                                    traced_graph_file};
  for (const char* name : {"model.py", "predict.py"}) {
    if (is_earlier_script(folder / name)) names.emplace_back(name);
  }
  for (const std::string& name : names) {
    if (!files.texts.contains(name) && path_exists(folder / name)) {
      throw Error(ExitCode::bad_recipe, folder / name,
                  ": would stay, and describe the weights that are replaced; remove it, or name another folder");
    }
  }
}

/// A module that came from `torch.export` may well be defined in a model.py.
void spare_own_module(const fs::path& folder, ExportFiles& files) {
  const fs::path file = folder / "model.py";
  if (!files.texts.contains(traced_graph_file) || !path_exists(file) || is_model_script(file)) return;
  log::info(file, ": is not an earlier export's, so it is left as it is; for `predict` in Python, name another folder");
  for (const char* name : {"model.py", traced_graph_file, traced_constants_file}) files.texts.erase(name);
  files.has_predict = false;
}

void add_model_card(const StoredRun& run, const ExportOptions& options, const fs::path& folder, ExportFiles& files) {
  if (run.is_pretrained) return;
  if (const fs::path file = folder / model_card_file; path_exists(file) && !starts_with_mark(file, model_card_mark)) {
    log::info(file, ": is not an earlier export's, so it is left as it is");
    return;
  }
  files.texts[model_card_file] = model_card(run, files, options);
}

}  // namespace

Model model_to_export(const StoredRun& run, const ExportOptions& options) {
  using Weights = StoredRun::Weights;
  const Weights usual = options.is_unaveraged ? Weights::trained : Weights::evaluated;
  return run.model(options.is_averaged ? Weights::averaged : usual);
}

void export_weights(const std::string& checkpoint, const fs::path& folder, const ExportOptions& options) {
  const StoredRun run(checkpoint);
  if (std::error_code absent; run.is_pretrained && fs::equivalent(folder, run.name, absent)) {
    throw Error(ExitCode::bad_recipe, folder, ": is being read; name another folder");
  }
  const Recipe& recipe = run.recipe;
  const Model model = model_to_export(run, options);
  const std::optional<BaseWeights> base = BaseWeights::among(model.assets, run.name);
  if (std::error_code absent; base && !base->is_on_hub() && fs::equivalent(folder, base->source, absent)) {
    throw Error(ExitCode::bad_recipe, folder, ": holds the frozen weights that ", run.name,
                " needs; name another folder");
  }
  ExportDtype dtype = options.dtype.value_or(ExportDtype::fp32);
  if (!options.dtype && !options.is_adapter) dtype = default_dtype(run, model);
  ExportFiles files = (options.is_adapter ? adapter_files : whole_model_files)(run, recipe, model, dtype);
  hide_local_paths(files.texts);
  spare_own_module(folder, files);
  refuse_users_scripts(folder, files);
  add_model_card(run, options, folder, files);

  std::vector<std::string> names = {files.weights_name};
  for (const auto& [name, text] : files.texts) names.push_back(name);
  for (const std::string& name : names) {
    if (!options.may_overwrite && path_exists(folder / name)) {
      throw Error(ExitCode::bad_recipe, folder / name, ": exists already; name a new folder, or add --overwrite");
    }
    if (std::error_code absent; fs::equivalent(folder / name, run.name, absent)) {
      throw Error(ExitCode::bad_recipe, folder / name, ": is the checkpoint; name another folder");
    }
  }
  if (RunFolder::is_used(folder)) {
    throw Error(ExitCode::bad_recipe, folder,
                ": holds a run, whose recipe.yaml would be replaced; name another folder");
  }
  if (!options.is_adapter && path_exists(folder / "adapter_config.json")) {
    throw Error(ExitCode::bad_recipe, folder,
                ": holds an adapter, which Python would apply a second time; name another folder");
  }

  const bool holds_model = path_exists(folder / config_file) || path_exists(folder / "model.safetensors");
  if (options.is_adapter && holds_model && !path_exists(folder / "adapter_config.json")) {
    throw Error(ExitCode::bad_recipe, folder, ": holds a model, which the adapter would change; name another folder");
  }

  if (path_exists(folder / files.weights_name)) refuse_leftovers(folder, files);

  write_export(files, folder);
  files.rounding->report();
  report_frozen_dtype(run, checkpoint);
  log::info("wrote ", join(names, ", "), " to ", folder, run.name == checkpoint ? "" : ", from " + run.name);
}

}  // namespace trainctl
