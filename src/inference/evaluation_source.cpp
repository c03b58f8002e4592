#include "inference/evaluation_source.h"

#include <algorithm>

#include "config/yaml_reader.h"
#include "data/annotations/box_annotations.h"
#include "recipe/recipe.h"

namespace trainctl {
namespace {

void erase_all(Node& mapping, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) mapping.erase(key);
}

void drop_all_evaluation(Node& recipe) {
  erase_all(recipe, {"val_dataset", "evaluators", "val_fraction", "val_folds", "val_fold", "val_group", "val_time"});
}

bool is_recipe(const fs::path& file) {
  constexpr std::uintmax_t largest_recipe = 1U << 16U;
  const std::string ending = lower(file.extension().native());
  std::error_code absent;
  if (fs::is_other(file, absent)) return true;
  if (ending == ".yaml" || ending == ".yml") return !path_exists(file) || !find_box_layout(file);
  if ((ending != ".json" && !ending.empty()) || fs::file_size(file, absent) > largest_recipe) return false;
  Problems problems;
  const Node tree = read_yaml_file(file, problems);
  const Defaults recipe(recipe_kind);
  const auto is_key = [&](const Node& value) { return recipe.fields.find(value.key) != nullptr; };
  return tree.is(Node::Kind::mapping) && std::ranges::any_of(tree.children, is_key);
}

/// The choice under `key`, if it is of the user's own data.
const Node* own_data(const Node& recipe, std::string_view key) {
  const Node* choice = recipe.find(key);
  if (choice == nullptr || choice->children.size() != 1) return nullptr;
  const Kind* kind = DatasetHparams::registry().find(choice->children[0].key);
  return kind != nullptr && dynamic_cast<const OwnData*>(kind->make().get()) != nullptr ? choice : nullptr;
}

std::string format_ending(fs::path file) {
  if (lower(file.extension().native()) == ".gz") file.replace_extension();
  return lower(file.extension().native());
}

/// As `path`, YOLO's data.yaml would mean its training split.
void take_evaluation_split(const fs::path& config, Node& settings) {
  const BoxLayout layout = find_box_layout(config).value();
  const BoxSource split = layout.validation.value_or(layout.test.value_or(layout.training));
  for (const auto& [key, path] :
       {std::pair("images", split.images), {"annotations", split.annotations}, {"list", split.list}}) {
    if (path) settings.set(key, Node::string(*path, settings.origin));
  }
}

}  // namespace

std::optional<fs::path> take_data_argument(RecipeSources& sources) {
  const auto found = std::ranges::find_if_not(sources.files, is_recipe);
  if (found == sources.files.end()) return std::nullopt;
  fs::path data = *found;
  sources.files.erase(found);
  if (const auto second = std::ranges::find_if_not(sources.files, is_recipe); second != sources.files.end()) {
    throw Error(ExitCode::bad_recipe, *second, ": eval takes one DATA, and has ", data, "; run it once for each");
  }
  return data;
}

void evaluate_on(const fs::path& data, Node& recipe) {
  const Node* model_of = own_data(recipe, "val_dataset");
  if (model_of == nullptr) model_of = own_data(recipe, "train_dataset");
  if (model_of == nullptr) {
    throw Error(ExitCode::bad_recipe, data,
                ": the run's data is not read from a path, so this one's kind is not known; write it like val_dataset="
                "'{image_folder: {path: ...}}'");
  }
  Node choice = *model_of;
  Node& settings = choice.children[0];
  const Node* before = settings.find("path");
  if (before == nullptr || format_ending(before->text) != format_ending(data)) {
    erase_all(settings, {"decimal", "date_order", "delimiter", "header", "columns", "encoding", "format", "token_type",
                         "inputs", "targets", "token_column", "tag_column", "tokens_field", "tags_field", "text_field",
                         "spans_field", "tag_names"});
  }
  erase_all(settings, {"datadir", "shuffle", "drop_last", "held_out", "tokenizer", "chat_template", "weight"});
  erase_all(settings, {"images", "masks", "annotations", "list", "drawn_on", "unlabelled"});
  if (choice.children[0].key == "box_folder") settings.erase("format");
  choice.origin = settings.origin = {"command line"};
  settings.set("path", Node::string(data, choice.origin));
  if (is_among(format_ending(data), {".yaml", ".yml"})) take_evaluation_split(data, settings);
  drop_all_evaluation(recipe);
  erase_all(recipe, {"datadir", "eval_subset_num_batches"});
  recipe.set("val_dataset", std::move(choice));
}

void drop_replaced_data(Node& recipe, const RecipeSources& sources) {
  for (const Override& change : sources.overrides) {
    if (change.key == "val_fraction") {
      erase_all(recipe, {"val_dataset", "evaluators", "val_folds", "val_fold"});
    } else if (change.key == "val_dataset" || change.key == "evaluators") {
      const Node* same = recipe.find(change.key);
      const std::optional<Node> kept = same != nullptr ? std::optional(*same) : std::nullopt;
      drop_all_evaluation(recipe);
      if (kept) recipe.set(change.key, *kept);
    }
  }
}

}  // namespace trainctl
