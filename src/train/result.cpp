#include "train/result.h"

#include "base/encoding.h"

namespace trainctl {
namespace {

std::string json_path(const std::optional<fs::path>& path) { return path ? json_text(path->native()) : "null"; }

}  // namespace

Result Result::of_failure(const std::exception_ptr& failure) {
  const Error error = explain(failure);
  Result result{.code = error.code(), .status = "failed", .error = error.what()};
  if (error.code() == ExitCode::diverged) result.status = "diverged";
  if (error.code() == ExitCode::interrupted) result.status = "interrupted";
  return result;
}

std::string Result::to_json() const {
  std::vector<std::string> members;
  const auto add = [&](std::string_view name, const auto& value) {
    members.push_back(cat(in_quotes(name), ": ", value));
  };
  add("status", in_quotes(status));
  if (!error.empty()) add("error", json_text(error));
  if (run) {
    add("run_name", run->name.empty() ? "null" : json_text(run->name));
    add("run_dir", json_path(run->folder));
    add("epoch", run->clock.epoch);
    add("batch", run->clock.batch);
    add("sample", run->clock.sample);
    if (run->clock.token > 0) add("token", run->clock.token);
    if (run->positive_class) add("positive_class", json_text(*run->positive_class));
    if (run->goal) {
      add("best_metric", json_text(run->goal->metric));
      add("best_mode", in_quotes(enum_names<Direction>.at(static_cast<std::size_t>(run->goal->direction))));
    }
    if (!run->best_metrics.empty()) add("best_metrics", numbers_as_json(run->best_metrics));
    add("metrics", numbers_as_json(run->metrics));
    add("checkpoint", json_path(run->checkpoint));
    if (run->best_checkpoint) add("best_checkpoint", json_path(run->best_checkpoint));
  }
  if (!records.empty()) add("records", records);
  return cat('{', join(members, ", "), '}');
}

}  // namespace trainctl
