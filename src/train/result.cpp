#include "train/result.h"

#include "base/json_text.h"

namespace trainctl {
namespace {

OrderedJson json_path(const std::optional<fs::path>& path) {
  return path ? OrderedJson(path->native()) : OrderedJson();
}

}  // namespace

Result Result::of_failure(const std::exception_ptr& failure) {
  const Error error = explain(failure);
  Result result{.code = error.code(), .status = "failed", .error = error.what()};
  if (error.code() == ExitCode::diverged) result.status = "diverged";
  if (error.code() == ExitCode::interrupted) result.status = "interrupted";
  return result;
}

std::string Result::to_json() const {
  OrderedJson json = {{"status", status}};
  if (!error.empty()) json["error"] = error;
  if (run) {
    json["run_name"] = run->name.empty() ? OrderedJson() : OrderedJson(run->name);
    json["run_dir"] = json_path(run->folder);
    json["epoch"] = run->clock.epoch;
    json["batch"] = run->clock.batch;
    json["sample"] = run->clock.sample;
    if (run->clock.token > 0) json["token"] = run->clock.token;
    if (run->positive_class) json["positive_class"] = *run->positive_class;
    if (run->goal) {
      json["best_metric"] = run->goal->metric;
      json["best_mode"] = enum_names<Direction>.at(static_cast<std::size_t>(run->goal->direction));
    }
    if (!run->best_metrics.empty()) json["best_metrics"] = json_object(run->best_metrics);
    json["metrics"] = json_object(run->metrics);
    json["checkpoint"] = json_path(run->checkpoint);
    if (run->best_checkpoint) json["best_checkpoint"] = json_path(run->best_checkpoint);
  }
  for (const auto& [column, losses] : importance) json["importance"][column] = json_object(losses);
  if (!memory.empty()) json["memory"] = json_object(memory);
  if (!records.empty()) json["records"] = OrderedJson::parse(records);
  return json_line(json);
}

}  // namespace trainctl
