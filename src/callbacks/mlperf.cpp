#include <sys/utsname.h>

#include <source_location>

#include "base/files.h"
#include "base/json_text.h"
#include "base/machine.h"
#include "base/program.h"
#include "base/stopwatch.h"
#include "callbacks/callback_hparams.h"
#include "callbacks/kinds.h"
#include "core/hooks.h"
#include "core/state.h"
#include "distributed/launch/config.h"
#include "distributed/launch/session.h"
#include "io/files/json_tree.h"
#include "version.h"

namespace trainctl {
namespace {

enum class Benchmark : std::uint8_t { resnet };
enum class Division : std::uint8_t { open };
enum class Availability : std::uint8_t { onprem, cloud, preview };

}  // namespace

template <>
inline constexpr std::array<std::string_view, 1> enum_names<Benchmark> = {"resnet"};
template <>
inline constexpr std::array<std::string_view, 1> enum_names<Division> = {"open"};
template <>
inline constexpr std::array<std::string_view, 3> enum_names<Availability> = {"onprem", "cloud", "preview"};

namespace {

template <class Enum>
std::string text_of(Enum value) {
  return Codec<Enum>::write(value).text;
}

struct Mlperf final : CallbackHparams {
  static constexpr std::string_view key = "mlperf";
  static constexpr std::string_view summary =
      "Writes the result log and the system description of an MLPerf Training submission.";

  fs::path root_folder;
  std::int64_t index = 0;
  Benchmark benchmark = Benchmark::resnet;
  double target = 0.759;
  Division division = Division::open;
  std::string metric_name = "Accuracy";
  std::string metric_label = "eval";
  std::string submitter = "MosaicML";
  std::optional<std::string> system_name;
  Availability status = Availability::onprem;
  std::optional<std::vector<std::string>> cache_clear_cmd;

  void describe_own(Fields& f) override {
    f.required("root_folder", root_folder, "The submission's folder.");
    f.required("index", index, "The number of this repetition.", {.min = 0});
    f("benchmark", benchmark, "The benchmark.");
    f("target", target, "The run is a success once the metric exceeds this. Training goes on.");
    f("division", division, "The division.");
    f("metric_name", metric_name, "The metric.");
    f("metric_label", metric_label, "Its evaluator's label.");
    f("submitter", submitter, "The organisation.");
    f("system_name", system_name, "Default: made of the number of ranks and the device.");
    f("status", status, "The system's availability.");
    f("cache_clear_cmd", cache_clear_cmd,
      "A program and its arguments that drop the system's caches. Each node runs it first.");
  }
  void resolve(Checker& check) override {
    if (system_name && (system_name->find('/') != std::string::npos || system_name->starts_with('.'))) {
      check.fail("system_name", "names a file, so it cannot hold a slash or start with a dot");
    }
    if (cache_clear_cmd && cache_clear_cmd->empty()) check.fail("cache_clear_cmd", "names no program; write None");
  }
  void check_metrics(const std::vector<std::string>& metrics) const override {
    if (std::ranges::count(metrics, metric()) == 0) {
      throw BadValue(
          metric(), " is not measured; ",
          metrics.empty() ? "set val_dataset" : "set metric_label and metric_name to one of " + join(metrics, ", "));
    }
  }
  bool acts_outside() const override { return true; }
  std::string metric() const { return metric_key(metric_label, metric_name); }
  std::unique_ptr<Callback> build(const CallbackSite& site) const override;
};

class Submission final : public Callback {
 public:
  Submission(const Mlperf& settings, CallbackSite site)
      : settings_(settings),
        site_(std::move(site)),
        root_(site_.run.output_dir / settings.root_folder),
        system_(
            settings.system_name.value_or(cat(dist::get_world_size(), site_.has_gpu ? "xGPU" : "xCPU", "_trainctl"))),
        result_(root_ / "results" / system_ / text_of(settings.benchmark) / cat("result_", settings.index, ".txt")) {
    if (dist::is_rank0() && path_exists(result_) && !site_.run.may_replace(result_)) {
      throw BadValue(result_, " exists already; choose another index");
    }
  }

  void observe(Event event, const State& state, CallbackOutput& /*output*/) override {
    if (event == Event::init) initialize();
    if (event == Event::fit_start) start(state);
    if (!file_ || is_stopped_) return;
    const OrderedJson ended = {{"epoch_num", state.clock.epoch}};
    if (event == Event::epoch_start) {
      note(interval_start, "block_start", nullptr, {{"first_epoch_num", state.clock.epoch + 1}, {"epoch_count", 1}});
      note(interval_start, "epoch_start", nullptr, {{"epoch_num", state.clock.epoch + 1}});
    }
    if (event == Event::epoch_end) {
      note(interval_end, "epoch_stop", nullptr, ended);
      note(interval_end, "block_stop", nullptr, {{"first_epoch_num", state.clock.epoch}});
    }
    if (event == Event::eval_start) note(interval_start, "eval_start", nullptr, ended);
    if (event == Event::eval_end) {
      const double value = state.metrics.at(settings_.metric());
      note(interval_end, "eval_stop", nullptr, ended);
      note(point, "eval_accuracy", json_value(value), ended);
      if (value > settings_.target) stop("success");
    }
    write();
  }

  void conclude(const State& /*state*/, const RunOutcome& outcome) override {
    const bool can_go_on = outcome.status == "interrupted" || outcome.status == "paused" || outcome.status == "failed";
    if (!file_ || is_stopped_ || can_go_on) return;
    stop("aborted");
    write();
  }

  Numbers save() const override { return {{"is_stopped", is_stopped_ ? 1 : 0}, {"length", length_}}; }
  void load(const Numbers& saved) override {
    is_stopped_ = saved.at("is_stopped") != 0;
    length_ = static_cast<std::int64_t>(saved.at("length"));
  }

 private:
  static constexpr std::string_view point = "POINT_IN_TIME";
  static constexpr std::string_view interval_start = "INTERVAL_START";
  static constexpr std::string_view interval_end = "INTERVAL_END";

  void note(std::string_view type, std::string_view key, const OrderedJson& value,
            const OrderedJson& details = OrderedJson::object(),
            std::source_location place = std::source_location::current()) {
    OrderedJson metadata = {{"file", "mlperf.cpp"}, {"lineno", place.line()}};
    metadata.update(details);
    const OrderedJson line = {{"namespace", ""},    {"time_ms", unix_microseconds() / 1000},
                              {"event_type", type}, {"key", key},
                              {"value", value},     {"metadata", metadata}};
    lines_ += cat(":::MLLOG ", json_line(line), '\n');
  }

  void write() {
    length_ += std::ssize(lines_);
    file_.value().write(std::exchange(lines_, {}));
  }

  void stop(std::string_view status) {
    note(interval_end, "run_stop", nullptr, {{"status", status}});
    is_stopped_ = true;
  }

  void initialize() {
    constexpr double patience = 600;
    if (settings_.cache_clear_cmd && dist::is_local_rank0()) {
      if (const std::string failure = run_program(*settings_.cache_clear_cmd, "", patience); !failure.empty()) {
        throw Error(ExitCode::environment, "callbacks.mlperf.cache_clear_cmd: ", failure, "; correct it, or remove it");
      }
    }
    note(point, "cache_clear", settings_.cache_clear_cmd.has_value());
    note(interval_start, "init_start", nullptr);
    note(point, "submission_benchmark", text_of(settings_.benchmark));
    note(point, "submission_division", text_of(settings_.division));
    note(point, "submission_org", settings_.submitter);
    note(point, "submission_platform", system_);
    note(point, "submission_status", text_of(settings_.status));
  }

  /// A resumed run goes on from where its checkpoint saw the log end.
  void start(const State& state) {
    dist::barrier();
    if (!dist::is_rank0()) return;
    note(point, "seed", site_.seed);
    note(point, "global_batch_size", site_.batch_size);
    note(point, "gradient_accumulation_steps", site_.microbatches);
    note(point, "train_samples", state.samples_per_epoch);
    note(point, "eval_samples", site_.eval_samples);
    note(interval_end, "init_stop", nullptr);
    note(interval_start, "run_start", nullptr);
    site_.run.claim(result_);
    make_folder(result_.parent_path());
    File& log = file_.emplace(File::to_append(result_));
    if (length_ > log.size()) length_ = 0;
    if (length_ == 0) is_stopped_ = false;
    log.truncate(length_);
    if (length_ > 0) lines_.clear();
    if (const fs::path file = root_ / "systems" / (system_ + ".json"); !path_exists(file)) {
      write_file(file, describe_system());
    }
  }

  /// What cannot be found out is left empty, for the submitter to fill in.
  std::string describe_system() const {
    utsname kernel{};
    ::uname(&kernel);
    Node system = Node::of(Node::Kind::mapping);
    for (const auto& [name, value] : std::initializer_list<std::pair<const char*, std::string>>{
             {"submitter", settings_.submitter},
             {"division", text_of(settings_.division)},
             {"status", text_of(settings_.status)},
             {"system_name", system_},
             {"number_of_nodes", cat(dist::get_world_size() / dist::placement().local_world_size)},
             {"host_processors_per_node", ""},
             {"host_processor_model_name", processor_name()},
             {"host_processor_core_count", ""},
             {"host_memory_capacity", ""},
             {"host_storage_type", ""},
             {"host_storage_capacity", ""},
             {"host_networking", ""},
             {"host_networking_topology", ""},
             {"host_memory_configuration", ""},
             {"accelerators_per_node", cat(site_.has_gpu ? dist::placement().local_world_size : 0)},
             {"accelerator_model_name", ""},
             {"accelerator_host_interconnect", ""},
             {"accelerator_memory_capacity", ""},
             {"accelerator_interconnect", ""},
             {"cooling", ""},
             {"hw_notes", ""},
             {"framework", "trainctl " TRAINCTL_VERSION},
             {"other_software_stack", "LibTorch"},
             {"operating_system", cat(kernel.sysname, ' ', kernel.release)},
             {"sw_notes", ""}}) {
      system.set(name, Node::string(value));
    }
    return to_json(system);
  }

  const Mlperf& settings_;
  CallbackSite site_;
  fs::path root_;
  std::string system_;
  fs::path result_;
  std::optional<File> file_;
  std::string lines_;
  std::int64_t length_ = 0;
  bool is_stopped_ = false;
};

std::unique_ptr<Callback> Mlperf::build(const CallbackSite& site) const {
  if (site.evaluators > 1) {
    throw BadValue("takes one evaluator, and there are ", site.evaluators, "; remove the others");
  }
  check_metrics(site.metrics);
  return std::make_unique<Submission>(*this, site);
}

}  // namespace

Kind callbacks::mlperf() { return kind<Mlperf>(); }

}  // namespace trainctl
