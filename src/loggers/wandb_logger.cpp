#include <ctime>
#include <optional>

#include "base/log.h"
#include "base/stopwatch.h"
#include "config/yaml_reader.h"
#include "io/files/digest.h"
#include "io/files/json_tree.h"
#include "loggers/kinds.h"
#include "loggers/logger_hparams.h"
#include "loggers/metrics_reader.h"
#include "loggers/wandb_file.h"

namespace trainctl {
namespace {

struct WandbLogger final : MirrorHparams {
  static constexpr std::string_view key = "wandb";
  static constexpr std::string_view summary =
      "Writes the recipe and the metrics as an offline run of Weights & Biases, which `wandb sync` uploads.";

  std::optional<std::string> project;
  std::optional<std::string> entity;
  std::optional<std::string> group;
  std::optional<std::string> name;
  std::optional<std::string> tags;
  Node config = Node::of(Node::Kind::mapping);
  bool flatten_config = false;
  Node extra_init_params = Node::of(Node::Kind::mapping);
  bool log_artifacts = false;
  bool rank_zero_only = true;
  NameTemplate log_dir{"{run_name}/wandb"};

  void describe(Fields& f) override {
    f("project", project, "Default: WANDB_PROJECT, or else that of `wandb sync`.");
    f("entity", entity, "A user or a team. Default: WANDB_ENTITY, or else that of `wandb sync`.");
    f("group", group, "Default: WANDB_RUN_GROUP.");
    f("name", name, "The run's name on the site. Default: run_name.");
    f("tags", tags, "With commas between them.");
    f("config", config, "Further entries of the config, which holds the recipe.");
    f("flatten_config", flatten_config, "Give each value of the config a dotted name.");
    f("extra_init_params", extra_init_params, "Any of notes, job_type and `mode: offline`.");
    f("log_artifacts", log_artifacts, "Must be false. The logger object_store uploads checkpoints.");
    f("rank_zero_only", rank_zero_only, "Must be true, since rank 0 logs for all ranks.");
    f("log_dir", log_dir, "The folder that gets the offline run.");
    MirrorHparams::describe(f);
  }

  void resolve(Checker& check) override {
    check_file_name(check, "log_dir", log_dir);
    if (log_artifacts) check.fail("log_artifacts", "this logger takes no files; upload checkpoints with object_store");
    if (!rank_zero_only) check.fail("rank_zero_only", "rank 0 logs for all ranks; remove this key");
    for (const Node& parameter : extra_init_params.children) {
      const bool is_text = is_among(parameter.key, {"notes", "job_type"}) && parameter.is(Node::Kind::scalar);
      if (is_text || (parameter.key == "mode" && parameter.text == "offline")) continue;
      check.fail(
          "extra_init_params", parameter.key,
          " cannot be passed on; write only notes, job_type or `mode: offline`, and the rest as this logger's keys");
    }
  }

  std::string init_parameter(std::string_view parameter) const {
    const Node* value = extra_init_params.find(parameter);
    return value != nullptr ? value->text : "";
  }

  std::shared_ptr<Logger> build(const RunInfo& run) const override;
};

void add_flattened(const OrderedJson& object, const std::string& path, OrderedJson& flat) {
  for (const auto& [key, value] : object.items()) {
    if (value.is_object() && !value.empty()) {
      add_flattened(value, dotted(path, key), flat);
    } else {
      flat[dotted(path, key)] = value;
    }
  }
}

OrderedJson wandb_config(const WandbLogger& settings, const std::string& recipe) {
  Problems problems;
  Node tree = parse_yaml(recipe, {"the recipe", 1}, problems);
  problems.throw_if_any();
  for (const Node& entry : settings.config.children) tree.set(entry.key, entry);
  OrderedJson config = OrderedJson::parse(to_json(tree));
  if (!settings.flatten_config) return config;
  OrderedJson flat;
  add_flattened(config, "", flat);
  return flat;
}

wandb::RunDescription description_of(const WandbLogger& settings, const std::string& run_name, const LogStart& start) {
  wandb::RunDescription run{.id = xxh3(cat(start.started_at, run_name)),
                            .entity = settings.entity.value_or(variable_or("WANDB_ENTITY")),
                            .project = settings.project.value_or(variable_or("WANDB_PROJECT")),
                            .group = settings.group.value_or(variable_or("WANDB_RUN_GROUP")),
                            .job_type = settings.init_parameter("job_type"),
                            .name = settings.name.value_or(run_name),
                            .notes = settings.init_parameter("notes"),
                            .config = wandb_config(settings, start.recipe),
                            .start_seconds = start.started_at / 1'000'000};
  for (const std::string& tag : split(settings.tags.value_or(""), ",")) {
    if (!trim(tag).empty()) run.tags.emplace_back(trim(tag));
  }
  return run;
}

std::string offline_folder_name(const wandb::RunDescription& run) {
  const std::time_t seconds = run.start_seconds;
  std::tm utc{};
  std::array<char, 32> stamp{};
  const std::size_t length = std::strftime(stamp.data(), stamp.size(), "%Y%m%d_%H%M%S", gmtime_r(&seconds, &utc));
  return cat("offline-run-", std::string_view(stamp.data(), length), '-', run.id);
}

/// A resume writes the file again from metrics.jsonl, under the same id. So it has each step once.
class OfflineRun final : public Logger {
 public:
  OfflineRun(const WandbLogger& settings, RunInfo run) : settings_(settings), run_(std::move(run)) {}

  void begin(const LogStart& start) override {
    const wandb::RunDescription description = description_of(settings_, run_.name, start);
    folder_ = run_.place_of(settings_.log_dir) / offline_folder_name(description);
    const fs::path path = folder_ / cat("run-", description.id, ".wandb");
    make_folder(folder_ / "files");
    write_file(path, encoder_.start(description));
    // With this mark, `wandb sync` would pass over the steps to come.
    fs::remove(cat(path, ".synced"));
    file_.emplace(File::to_append(path));

    MetricsReader history(start.history);
    for (LoggedRecord record; history.next(record);) add(record.epoch, record.batch, record.values);
    flush();
  }

  void log(LogLevel /*level*/, const Clock& clock, const Metrics& metrics) override {
    add(clock.epoch, clock.batch, metrics);
  }

  void flush() override {
    if (file_) file_->write(std::exchange(unwritten_, {}));
    since_flush_.restart();
  }

  void end(const RunOutcome& outcome) override {
    if (!file_) return;
    close_row();
    const bool has_failed = is_among(outcome.status, {"failed", "diverged"});
    unwritten_ += encoder_.finish(summary_, has_failed ? 1 : 0);
    flush();
    log::info("to upload the run to Weights & Biases: wandb sync ", shell_word(folder_.native()));
  }

 private:
  /// W&B drops a second row of the same step, so a step's records are joined.
  void add(std::int64_t epoch, std::int64_t step, const Metrics& record) {
    if (!settings_.keeps(step, record)) return;
    if (step != step_) close_row();
    step_ = step;
    row_["epoch"] = epoch;
    for (const auto& [name, value] : record) row_[name] = json_value(value);
    if (since_flush_.seconds() > 1) flush();
  }

  void close_row() {
    if (row_.empty()) return;
    unwritten_ += encoder_.history(step_, row_);
    summary_.update(row_);
    summary_["_step"] = step_;
    row_.clear();
  }

  const WandbLogger& settings_;
  RunInfo run_;
  fs::path folder_;
  wandb::FileEncoder encoder_;
  std::optional<File> file_;
  std::string unwritten_;
  std::int64_t step_ = 0;
  OrderedJson row_ = OrderedJson::object();
  OrderedJson summary_ = OrderedJson::object();
  Stopwatch since_flush_;
};

std::shared_ptr<Logger> WandbLogger::build(const RunInfo& run) const {
  return std::make_shared<OfflineRun>(*this, run);
}

}  // namespace

Kind wandb_logger_kind() { return kind<WandbLogger>(); }

}  // namespace trainctl
