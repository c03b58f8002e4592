#include "recipe/recipe.h"

#include <algorithm>

#include "config/binding.h"
#include "config/key_paths.h"
#include "config/recipe.h"
#include "config/yaml_reader.h"
#include "config/yaml_writer.h"
#include "io/files/digest.h"
#include "remote/http.h"

namespace trainctl {
namespace {

void forget_policy_source(Node& recipe) {
  Node* policy = recipe.find("gaudi_config");
  if (policy == nullptr) return;
  if (!policy->is(Node::Kind::mapping)) recipe.set("gaudi_config", {});
  for (const std::string_view key : GaudiConfig::source_keys) policy->erase(key);
}

Node shown_load_path(const Node& value) {
  return value.is(Node::Kind::scalar) ? Node::string(without_credentials(value.text), value.origin) : value;
}

Placeholders::mapped_type placeholder_value(const Setting& setting) {
  const Node& value = setting.value;
  if (value.is(Node::Kind::null)) return "None";
  if (value.is(Node::Kind::scalar) && setting.type.scalar == ValueType::Scalar::integer && !value.is_text) {
    return Codec<std::int64_t>::read(value);
  }
  if (value.is(Node::Kind::scalar) && setting.type.scalar == ValueType::Scalar::number) {
    return Codec<double>::read(value);
  }
  std::vector<std::string> items(value.children.size());
  std::ranges::transform(value.children, items.begin(), &Node::text);
  return replace_all(value.text + join(items, "-"), "/", "-");
}

}  // namespace

Recipe::Recipe(const RecipeSources& sources, Node base)
    : hparams_(std::make_unique<TrainerHparams>()),
      files_(sources.files),
      written_(read_recipe(*hparams_, recipe_kind, sources, std::move(base))) {
  try {
    fill_run_name();
  } catch (const BadValue& error) {
    throw error_at("run_name", error.what());
  }
  take_operator_lists(sources);
}

void Recipe::take_operator_lists(const RecipeSources& sources) {
  PrecisionSettings& precision = hparams_->precision;
  for (const char* key : {"autocast_bf16_ops", "autocast_fp32_ops"}) {
    const bool has_flag = std::ranges::any_of(sources.overrides, [&](const Override& change) {
      return !change.is_variable && change.key == dotted("gaudi_config", key);
    });
    if (!has_flag) precision.take_list(key, sources.variables, hparams_->may_use_gpu());
  }
  if (precision.gaudi_config) within("gaudi_config", [&] { precision.gaudi_config->require_valid_lists(); });
}

Node Recipe::parse_stored(const std::string& yaml, const std::string& place) {
  Problems problems;
  Node tree = parse_yaml(yaml, {place}, problems);
  if (!tree.is(Node::Kind::mapping)) {
    throw Error(ExitCode::bad_data, place, ": holds no recipe; use a checkpoint that trainctl wrote");
  }
  forget_policy_source(tree);  // A stranger's checkpoint must not make anyone read a file or send a token.
  return tree;
}

void Recipe::fill_run_name() {
  if (!hparams_->run_name) return;
  const NameTemplate pattern = *hparams_->run_name;
  Placeholders values;
  const std::vector<std::string> names = pattern.placeholders();
  const std::vector<Setting> all = names.empty() ? std::vector<Setting>() : settings();
  for (const std::string& name : names) {
    if (values.contains(name)) continue;
    try {
      const auto setting = std::ranges::find(all, find_key(name, written_, recipe_kind).full(), &Setting::path);
      if (setting == all.end()) throw BadValue("has no single value; name a key inside it");
      values[name] = placeholder_value(*setting);
    } catch (const BadValue& error) {
      throw BadValue("{", name, "}: ", error.what());
    }
  }
  run_name_quotes_keys_ = !values.empty();
  const fs::path name = pattern.fill(values);
  if (name.is_absolute() || !name.has_filename() ||
      std::ranges::any_of(name, [](const fs::path& part) { return part == ".." || part == "."; })) {
    throw BadValue(in_quotes(name.native()), " is not a folder inside output_dir; set output_dir to write elsewhere");
  }
  set_run_name(name);
}

Origin Recipe::origin_of(std::string_view key) const {
  const auto [value, is_written] = written_.nearest(key);
  return is_written ? value->origin : Origin{};
}

Error Recipe::error_at(const std::string& path, std::string_view message) const {
  const Origin& origin = written_.nearest(path).first->origin;
  return Error(ExitCode::bad_recipe, origin.is_default() ? "" : origin.str() + ": ", path, ": ", message);
}

std::string Recipe::to_yaml(bool with_origins) const {
  Node tree = dump_hparams(*hparams_, &written_);
  tree.set("load_path", shown_load_path(*tree.find("load_path")));
  forget_policy_source(tree);
  return trainctl::to_yaml(tree, with_origins);
}

std::string Recipe::to_stored_yaml() const {
  const bool overwrites = std::exchange(hparams_->save.overwrite, false);
  const bool accepts = std::exchange(hparams_->accept_changed_data, false);
  std::string text = to_yaml();
  hparams_->accept_changed_data = accepts;
  hparams_->save.overwrite = overwrites;
  return text;
}

std::vector<Setting> Recipe::settings() const {
  std::vector<Setting> all = list_settings(*hparams_, recipe_kind);
  Node& load_path = std::ranges::find(all, "load_path", &Setting::path)->value;
  load_path = shown_load_path(load_path);
  return all;
}

std::string Recipe::run_name() const { return hparams_->run_name ? hparams_->run_name->fill({}) : ""; }
void Recipe::set_run_name(const std::string& name) const { hparams_->run_name = NameTemplate::literal(name); }

std::string Recipe::fingerprint() const {
  constexpr std::array<std::string_view, 22> left_out = {"max_duration",
                                                         "max_wall_time",
                                                         "output_dir",
                                                         "run_name",
                                                         "autoresume",
                                                         "save_",
                                                         "num_threads",
                                                         "dataloader.",
                                                         "progress_bar",
                                                         "log_to_console",
                                                         "console_",
                                                         "python_log_level",
                                                         "dist_timeout",
                                                         "collective_timeout",
                                                         "ddp_sync_strategy",
                                                         "deepspeed",
                                                         "pipeline",
                                                         "prof_",
                                                         "sys_prof_",
                                                         "torch_prof_",
                                                         "accept_changed_data",
                                                         "load_strict_model_weights"};
  std::vector<std::string> lines;
  for (const Setting& setting : settings()) {
    // The recipes of stored runs have this default of their release written out.
    if (setting.path.ends_with(".table.max_categories") && setting.text() == "100") continue;
    // Defaults are skipped and the rest sorted, so that a release with new keys derives the same name.
    if (setting.is_default ||
        std::ranges::any_of(left_out, [&](std::string_view start) { return setting.path.starts_with(start); })) {
      continue;
    }
    lines.push_back(cat(setting.path, '=', setting.text()));
  }
  std::ranges::sort(lines);
  return xxh3(join(lines, "\n")).substr(0, 10);
}

}  // namespace trainctl
