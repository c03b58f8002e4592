#include <algorithm>

#include "base/json_text.h"
#include "base/log.h"
#include "base/program.h"
#include "base/signals.h"
#include "callbacks/callback_hparams.h"
#include "callbacks/kinds.h"
#include "core/event_names.h"
#include "core/hooks.h"
#include "core/state.h"
#include "distributed/comm/messages.h"
#include "distributed/launch/config.h"

namespace trainctl {
namespace {

/// The events that all ranks reach together, and the end of the process's work.
enum class CommandEvent : std::uint8_t {
  fit_start,
  epoch_start,
  batch_end,
  epoch_end,
  eval_start,
  eval_end,
  fit_end,
  run_end
};
enum class OnFailure : std::uint8_t { warn, stop };

}  // namespace

template <>
inline constexpr std::array<std::string_view, 8> enum_names<CommandEvent> = {
    "fit_start", "epoch_start", "batch_end", "epoch_end", "eval_start", "eval_end", "fit_end", "run_end"};
template <>
inline constexpr std::array<std::string_view, 2> enum_names<OnFailure> = {"warn", "stop"};

namespace {

struct CommandSettings final : CallbackHparams {
  static constexpr std::string_view key = "command";
  static constexpr std::string_view summary =
      "Runs a program at some events, with the run's state as JSON on its stdin.";

  std::vector<std::string> args;
  std::vector<CommandEvent> events = {CommandEvent::run_end};
  std::int64_t every = 1;
  double timeout = 60;
  OnFailure on_failure = OnFailure::warn;

  void describe_own(Fields& f) override {
    f.required("args", args, "The program and its arguments, as a list. No shell reads them.");
    f("events", events, "When it runs. run_end comes after the last checkpoint, however the run has ended.");
    f("every", every, "At batch_end and epoch_end, only when the count is a multiple of this.", {.min = 1});
    f("timeout", timeout, "Seconds after which it is killed. Training waits for it.", {.above = 0});
    f("on_failure", on_failure, "Whether the run goes on or stops early if the program does not exit with 0.");
  }
  void resolve(Checker& check) override {
    if (check.given("args") && check.is_valid("args") && (args.empty() || args[0].empty())) {
      check.fail("args", "names no program; write it like [python, notify.py]");
    }
    if (events.empty()) check.fail("events", "is empty; write it like [epoch_end]");
  }
  bool acts_outside() const override { return true; }
  bool may_stop_run() const override { return on_failure == OnFailure::stop; }
  bool watches_evaluation() const override { return true; }
  std::unique_ptr<Callback> build(const CallbackSite& site) const override;
};

class Caller final : public Callback {
 public:
  Caller(const CommandSettings& settings, RunInfo run) : settings_(settings), run_(std::move(run)) {}

  void observe(Event event, const State& state, CallbackOutput& output) override {
    if (!is_chosen(name_of(event))) return;
    if (event == Event::batch_end && state.clock.batch % settings_.every != 0) return;
    if (event == Event::epoch_end && state.clock.epoch % settings_.every != 0) return;
    // A signal ends the program too, and must leave the run resumable.
    const bool has_failed =
        dist::is_rank0() && !call(name_of(event), state, output.record, "") && stop_signal().empty();
    if (settings_.may_stop_run() && dist::on_any_rank(has_failed)) output.stop_reason = "the command has failed";
  }

  void conclude(const State& state, const RunOutcome& outcome) override {
    if (is_chosen("run_end") && dist::is_rank0()) call("run_end", state, {}, outcome.result);
  }

 private:
  bool is_chosen(std::string_view name) const {
    return std::ranges::any_of(settings_.events, [&](CommandEvent one) {
      return enum_names<CommandEvent>.at(static_cast<std::size_t>(one)) == name;
    });
  }

  bool call(std::string_view event, const State& state, const Metrics& record, const std::string& result) const {
    OrderedJson json = {{"event", event}, {"run_name", run_.name}, {"run_dir", run_.folder().native()}};
    for (const auto& [name, counter] : clock_counters) json[name] = state.clock.*counter;
    Numbers metrics = state.metrics;
    for (const auto& [name, value] : record) metrics[name] = value;
    json["max_duration"] = state.max_duration.str();
    json["progress"] = json_value(state.progress());
    json["lr"] = json_value(state.lr);
    json["metrics"] = json_object(metrics);
    if (!result.empty()) json["result"] = OrderedJson::parse(result);

    const std::string failure = run_program(settings_.args, json_line(json) + '\n', settings_.timeout);
    if (!failure.empty()) {
      log::warning("callbacks.command: at ", event, ", ", in_quotes(settings_.args[0]), ' ', failure);
    }
    return failure.empty();
  }

  const CommandSettings& settings_;
  RunInfo run_;
};

std::unique_ptr<Callback> CommandSettings::build(const CallbackSite& site) const {
  // Better now than at the end of a long run.
  if (dist::is_rank0()) require_program(args.at(0));
  return std::make_unique<Caller>(*this, site.run);
}

}  // namespace

Kind callbacks::command() { return kind<CommandSettings>(); }

}  // namespace trainctl
