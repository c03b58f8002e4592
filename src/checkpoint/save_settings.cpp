#include "checkpoint/save_settings.h"

#include <algorithm>

#include "config/checker.h"

namespace trainctl {

namespace {

constexpr WallTime usual_max_gap{180};

bool quotes_any(const NameTemplate& name, std::initializer_list<std::string_view> wanted) {
  const std::vector<std::string> quoted = name.placeholders();
  return std::ranges::find_first_of(quoted, wanted) != quoted.end();
}

}  // namespace

bool SaveSettings::can_save_at_any_step() const {
  return quotes_any(filename, {"batch", "sample", "token"}) ||
         !quotes_any(filename, {"epoch", "batch_in_epoch", "sample_in_epoch", "token_in_epoch"});
}

void SaveSettings::describe(Fields& f) {
  f("save_folder", folder, "Where checkpoints go, from output_dir. None turns saving off.");
  f("save_filename", filename, "A checkpoint's name. An archive suffix such as .tar.gz wraps the file.");
  f("save_latest_filename", latest_filename, "A link to the newest checkpoint.");
  f("save_artifact_name", artifact_name, "A checkpoint's name in an object store. None uploads nothing.");
  f("save_latest_artifact_name", latest_artifact_name, "A link to the newest checkpoint in an object store.");
  f("save_interval", interval,
    "Time between checkpoints, in any unit or on the wall clock: 500ba, 0.1dur, 15m. Default: 1ep.");
  f("save_max_gap", max_gap,
    "Also save when this long has passed since the last save. Default: 3m if save_interval is left out.", {.since = 2});
  f("save_num_checkpoints_to_keep", num_to_keep,
    "How many of the newest to keep; negative keeps all. Default: 2 if save_folder is left out, otherwise all.");
  f("save_overwrite", overwrite, "Start afresh in a folder that has been used.");
  f("save_weights_only", weights_only, "Leave the optimizer's state out. Such a run cannot be resumed.");
  f("save_base_weights", base_weights,
    "Also save the frozen weights that are still the pretrained model's. Default: for a folder, and not for a Hub id.",
    {.since = 2});
  f("save_best_metric", best_metric,
    "The metric that decides which checkpoint is the best. Default: a stopper's, or else the first one measured.");
  f("save_best_mode", best_mode, "Which end of the metric is best. Default: min for losses and errors, otherwise max.");
  f("save_best_filename", best_filename, "The best checkpoint's name. None keeps no best checkpoint.");
}

void SaveSettings::resolve(Checker& check) {
  if (!num_to_keep) num_to_keep = check.given("save_folder") ? -1 : 2;
  if (!interval && !check.given("save_max_gap") && can_save_at_any_step()) max_gap = usual_max_gap;
  // A resolved recipe has the usual gap written in it, and must still take these keys.
  if (max_gap && max_gap->seconds != usual_max_gap.seconds && (!folder || weights_only || num_to_keep == 0)) {
    const char* cause = weights_only ? "save_weights_only" : "save_num_checkpoints_to_keep=0";
    check.fail("save_max_gap", "is for saves to resume from, and ", folder ? cause : "save_folder=None",
               " leaves none; remove one of them");
  }
  if (max_gap && !can_save_at_any_step()) {
    check.fail("save_max_gap",
               "a save within an epoch would take another checkpoint's name; put {batch} in "
               "save_filename, or set save_max_gap=None");
  }
  // Runs that tell their checkpoints apart by name may share a folder.
  const bool may_be_shared = folder && !quotes_any(*folder, {"run_name"}) && quotes_any(filename, {"run_name"});
  if (may_be_shared && !best_metric && !check.given("save_best_filename")) {
    best_filename = NameTemplate("{run_name}-best-rank{rank}");
  }

  const Placeholders of_run = run_placeholders("run");
  const Placeholders of_moment = with_clock(of_run, {});
  const auto try_out = [&](std::string_view key, const std::optional<NameTemplate>& name, const Placeholders& values) {
    std::filesystem::path filled;
    if (name) check.attempt(key, [&] { filled = name->fill(values); });
    return filled.lexically_normal();
  };
  const auto try_file = [&](std::string_view key, const std::optional<NameTemplate>& name, const Placeholders& values) {
    std::filesystem::path file = try_out(key, name, values);
    if (name && (!file.has_filename() || file.is_absolute() || *file.begin() == ".." || file == ".")) {
      check.fail(key, "must name a file inside save_folder; set save_folder to save elsewhere");
    }
    return file;
  };
  try_out("save_folder", folder, of_run);
  try_out("save_artifact_name", artifact_name, of_moment);
  try_out("save_latest_artifact_name", latest_artifact_name, of_moment);
  const auto file = try_file("save_filename", filename, of_moment);
  const auto link = try_file("save_latest_filename", latest_filename, of_moment);
  const auto best = try_file("save_best_filename", best_filename, of_run);

  const auto is_taken = [&](const std::filesystem::path& name) {
    return check.is_valid("save_filename") && (name == file || filename.matches(name.native(), of_run));
  };
  if (latest_filename && is_taken(link)) {
    check.fail("save_latest_filename", "would replace a checkpoint of the same name; change it, or write None");
  }
  if (best_filename && (is_taken(best) || best == link)) {
    check.fail("save_best_filename", "is also another checkpoint's name; change it");
  }
  if (best_metric && !folder) check.fail("save_best_metric", "saving is off; remove `save_folder: None`");
  if (best_metric && !best_filename) {
    check.fail("save_best_filename", "is None, but save_best_metric is set; remove one");
  }
  if (best_mode && !best_metric) check.fail("save_best_mode", "has no metric to apply to; set save_best_metric");
}

}  // namespace trainctl
