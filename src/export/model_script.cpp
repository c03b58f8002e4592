#include "export/model_script.h"

#include <algorithm>
#include <set>

#include "core/model.h"
#include "export/python_sources.h"
#include "export/traced_graph.h"
#include "models/hub/hub_config.h"
#include "nn/passes/python_module.h"

namespace trainctl {
namespace {

bool is_joined_module(std::string_view name) {
  return is_among(name, {"export_folder", "model", "own_network", "table_cells", "table_inputs"});
}

/// Python modules as one. Each has a comment, then its imports, and then its code.
class JoinedModules {
 public:
  void add(std::string_view source) {
    constexpr std::string_view end_of_comment = "\"\"\"\n";
    source.remove_prefix(source.find(end_of_comment) + end_of_comment.size());
    for (std::string_view line; !source.empty(); source.remove_prefix(line.size() + 1)) {
      line = source.substr(0, source.find('\n'));
      if (line.starts_with("import ") || line.starts_with("from ")) {
        add_import(line);
      } else if (!line.empty()) {
        break;
      }
    }
    code_ += cat("\n\n", source);
  }

  std::string source(std::string_view comment) const {
    std::string text = cat("\"\"\"", comment, "\"\"\"\n\n");
    for (const std::string& name : modules_) text += cat("import ", name, '\n');
    for (const auto& [name, members] : members_) text += cat("from ", name, " import ", join(members, ", "), '\n');
    return text + code_;
  }

 private:
  void add_import(std::string_view line) {
    const std::string_view rest = line.substr(line.find(' ') + 1);
    const std::vector<std::string> parts = split(rest, " import ");
    if (parts.size() == 1) {
      modules_.insert(parts[0]);
    } else if (!is_joined_module(parts[0])) {
      for (const std::string& name : split(parts[1], ", ")) members_[parts[0]].insert(name);
    }
  }

  std::set<std::string> modules_;
  std::map<std::string, std::set<std::string>> members_;
  std::string code_;
};

/// Whether answers.py can make of the output what the objective does.
bool has_plain_answers(const TargetInfo& target, const Assets& files) {
  const auto is_plain = [](const TargetInfo& part) {
    if (part.kind == TargetKind::classes) return part.shape.empty();
    return part.kind == TargetKind::values && !part.columns.empty();
  };
  if (!std::ranges::all_of(target.each(), is_plain)) return false;
  if (files.contains("heads.json")) return true;
  return !target.is_named() && (target.kind == TargetKind::values || files.contains("labels.json"));
}

/// The modules that read the samples. None if there are none for such data.
std::vector<std::string_view> input_modules(const Model& model, const DataInfo& data) {
  if (data.kind == DataKind::text && model.transformers) return {python_sources::text_inputs};
  if (!data.inputs.empty()) {
    if (data.kind == DataKind::tensors && !model.transformers) return {python_sources::array_inputs};
    return {};
  }
  if (data.kind == DataKind::table) return {python_sources::table_cells, python_sources::table_inputs};
  if (data.takes_images()) return {python_sources::image_inputs};
  return {};
}

}  // namespace

bool is_model_script(const fs::path& file) {
  constexpr std::size_t opening_size = 40;
  return path_exists(file) &&
         File::to_read(file, ExitCode::environment).take(opening_size).find(" that trainctl trained") !=
             std::string::npos;
}

ModelScript model_script(const Model& model, const DataInfo& data, const Assets& files) {
  const std::string network = model.transformers ? "" : python_module(*model.root);
  if (!network.empty() && files.contains("predict.py")) {
    JoinedModules modules;
    modules.add(network);
    modules.add(python_sources::whole_images);
    return {modules.source("The network that trainctl trained. README.md says how to use it."), true};
  }
  const std::vector<std::string_view> inputs = input_modules(model, data);
  const bool is_traced = has_traced_graph(model);
  const bool can_be_built = !network.empty() || is_traced || files.contains(config_file);
  if (!can_be_built || inputs.empty() || !has_plain_answers(data.target, files)) return {network};

  JoinedModules modules;
  if (!network.empty()) modules.add(network);
  modules.add(python_sources::export_folder);
  if (is_traced) {
    modules.add(python_sources::traced_network);
  } else {
    modules.add(network.empty() ? python_sources::library_network : python_sources::own_network);
  }
  for (const std::string_view source : inputs) modules.add(source);
  modules.add(python_sources::answers);
  return {modules.source("The model that trainctl trained. Its `predict`, at the end, takes raw samples."), true};
}

}  // namespace trainctl
