#include "train/stored_run.h"

#include "checkpoint/tensor_state.h"

namespace trainctl {

StoredRun::StoredRun(const std::string& source) {
  const LoadSettings load{.path = NameTemplate::literal(source)};
  name = load.shown_path();
  checkpoint = load.fetch(fs::temp_directory_path());
  Recipe::parse_stored(checkpoint.recipe, name);
  checkpoint.data = checkpoint.trained_on();
}

const Tokenizer& StoredRun::tokenizer() const {
  if (checkpoint.data.text.tokenizer) return *checkpoint.data.text.tokenizer;
  throw Error(ExitCode::bad_data, name,
              ": was trained on ids alone, so it cannot read or write text; train with the data's `tokenizer` set, or "
              "export it and bring the tokenizer in Python");
}

Node StoredRun::harmless_recipe() const {
  Node recipe = Recipe::parse_stored(checkpoint.recipe, name);
  std::erase_if(recipe.children, [](const Node& value) {
    return value.key == "callbacks" || value.key == "loggers" || value.key == "autoresume" ||
           value.key == "console_stream" || value.key == "output_dir" || value.key.starts_with("prof_") ||
           value.key.starts_with("load_") || value.key.starts_with("save_");
  });
  return recipe;
}

std::string StoredRun::averaging_algorithm(Weights weights) const {
  const Recipe recipe({}, harmless_recipe());
  std::string last;
  for (const Selection::Entry& entry : recipe->algorithms.entries) {
    const std::string component = "algorithms." + entry.name;
    const bool counts = weights == Weights::averaged ||
                        (weights == Weights::evaluated && checkpoint.number(component, "stands_for_model") != 0);
    if (counts && checkpoint.number(component, "updates") > 0) last = component;
  }
  return last;
}

Model StoredRun::model(const Recipe& recipe, Weights weights) const {
  const std::string average = averaging_algorithm(weights);
  if (weights == Weights::averaged && average.empty()) {
    throw Error(ExitCode::bad_recipe, "--averaged: ", name, " holds no average of ema or swa; remove it");
  }
  const Assets assets = checkpoint.assets();
  Model built = build_model(recipe, checkpoint.data, {.stored = &assets});
  restore_model(checkpoint, name, gather_tensors(*built.root));
  if (!average.empty()) restore_from_algorithm(checkpoint, name, average, gather_tensors(*built.root));
  return built;
}

}  // namespace trainctl
