#include "base/log.h"
#include "checkpoint/preprocessing.h"
#include "nn/python_module.h"
#include "train/commands.h"
#include "train/stored_run.h"

namespace trainctl {

namespace {

/// A tied tensor is written under each of its names, as `load_state_dict` wants it.
StoredTensors state_dict_of(const Checkpoint& checkpoint) {
  constexpr std::string_view prefix = "model.";
  StoredTensors weights;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    if (name.starts_with(prefix)) weights[name.substr(prefix.size())] = tensor;
  }
  for (const auto& [alias, name] : checkpoint.aliases) {
    if (alias.starts_with(prefix) && checkpoint.tensors.contains(name)) {
      weights[alias.substr(prefix.size())] = checkpoint.tensors.at(name);
    }
  }
  return weights;
}

std::string labels_of(const DataInfo& data, std::int64_t classes) {
  std::vector<std::string> lines;
  lines.reserve(static_cast<std::size_t>(classes));
  for (std::int64_t label = 0; label < classes; ++label) lines.push_back("  " + in_quotes(data.class_name(label)));
  return cat("[\n", join(lines, ",\n"), "\n]\n");
}

}  // namespace

void export_weights(const std::string& checkpoint, const fs::path& folder, bool may_overwrite) {
  const StoredRun run(checkpoint);
  const DataInfo& data = run.checkpoint.data;
  const Model model = run.model(Recipe({}, run.harmless_recipe()));
  std::map<std::string, std::string> texts = {{"preprocessing.json", preprocessing_to_json(data, 2) + '\n'},
                                              {"recipe.yaml", run.checkpoint.recipe}};
  if (data.has_classes()) texts["labels.json"] = labels_of(data, model.num_classes);
  if (const std::string source = python_module(*model.root); !source.empty()) texts["model.py"] = source;

  std::vector<std::string> names = {"model.safetensors"};
  for (const auto& [name, text] : texts) names.push_back(name);
  for (const std::string& name : names) {
    if (!may_overwrite && path_exists(folder / name)) {
      throw Error(ExitCode::bad_recipe, folder / name, ": exists already; name a new folder, or add --overwrite");
    }
    if (std::error_code absent; fs::equivalent(folder / name, checkpoint, absent)) {
      throw Error(ExitCode::bad_recipe, folder / name, ": is the checkpoint; name another folder");
    }
  }
  const StoredTensors weights = state_dict_of(run.checkpoint);
  AtomicFile file(folder / names[0]);
  SafetensorsWriter(weights, {{"format", "pt"}}).write(file);
  file.commit();
  for (const auto& [name, text] : texts) write_file(folder / name, text);
  log::info("wrote ", join(names, ", "), " to ", folder);
}

}  // namespace trainctl
