#include "config/recipe.h"

#include "base/error.h"
#include "config/binding.h"
#include "config/inherits.h"
#include "config/layers.h"
#include "config/overrides.h"

namespace trainctl {

Node read_recipe(Hparams& hparams, const Kind& root, const RecipeSources& sources, Node base) {
  Problems problems;
  Node recipe = std::move(base);
  canonicalize(recipe, root, "", problems);
  for (const auto& file : sources.files) {
    try {
      recipe = lay_over(recipe, load_with_inherited(file, root, problems), root, Layering::command_line);
    } catch (const Error& error) {
      problems.add({}, "", error.what());
      problems.note_unread_file();
    }
  }
  // With a file unread, every key that it holds would be reported missing.
  if (problems.has_unread_file()) problems.throw_if_any();

  apply_fallbacks(recipe, root);  // So that `--lr` finds the default optimizer.
  apply_overrides(recipe, sources.overrides, root, problems);
  read_hparams(hparams, recipe, problems);
  problems.throw_if_any();
  return recipe;
}

}  // namespace trainctl
