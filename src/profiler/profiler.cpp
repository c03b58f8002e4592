#include "profiler/profiler.h"

#include <unistd.h>

#include "base/log.h"
#include "base/terminal.h"
#include "core/device.h"
#include "core/hooks.h"
#include "core/state.h"
#include "distributed/launch/config.h"
#include "profiler/operator_profiler.h"
#include "profiler/span_recorder.h"
#include "profiler/system_sampler.h"

namespace trainctl {
namespace {

struct Phase {
  Event start;
  Event end;
  std::string_view name;
  Work work;
};

constexpr std::array<Phase, 9> phases = {{
    {Event::epoch_start, Event::epoch_end, "event/epoch", Work::other},
    {Event::batch_start, Event::batch_end, "event/batch", Work::other},
    {Event::before_train_batch, Event::after_train_batch, "event/train_batch", Work::other},
    {Event::before_forward, Event::after_forward, "event/forward", Work::forward},
    {Event::before_loss, Event::after_loss, "event/loss", Work::forward},
    {Event::before_backward, Event::after_backward, "event/backward", Work::backward},
    {Event::eval_start, Event::eval_end, "event/eval", Work::evaluation},
    {Event::eval_batch_start, Event::eval_batch_end, "event/eval_batch", Work::evaluation},
    {Event::eval_before_forward, Event::eval_after_forward, "event/eval_forward", Work::evaluation},
}};

/// A trace is not worth the run.
void warn_on_failure(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    log::warning("a trace is lost, and training goes on: ", error.what());
  }
}

class Profiler final : public Observer {
 public:
  Profiler(const ProfilerSettings& settings, ProfilerSite site) : settings_(settings), site_(std::move(site)) {
    for (const auto& [name, handler] : settings.handlers.entries) {
      handlers_.emplace_back(static_cast<const JsonTraces&>(*handler), site_.run, "prof_trace_handlers." + name);
    }
    usual_handler_.overwrite = true;
    if (handlers_.empty()) handlers_.emplace_back(usual_handler_, site_.run, "");
    if (settings.operators.is_on()) operators_.emplace(settings.operators, site_.run, site_.has_gpu);
  }

  void before_hooks(Event event, const State& state, CallbackOutput& output) override {
    if (event == Event::fit_start) start_run(state);
    if (event == Event::before_dataloader || event == Event::eval_start || event == Event::fit_end) {
      if (action_ == ProfilerAction::record_and_save || event == Event::fit_end) save();
    }
    if (event == Event::before_dataloader) start_step(state);
    if (event == Event::batch_end) end_step(state, output);
    if (!recorder_) return;
    // Once its last node has run, backward only waits for the other ranks' gradients.
    if (event == Event::after_backward && dist::is_distributed()) {
      recorder_->name_last_gap(Work::communication, "communication/gradients");
    }
    if (const auto* phase = std::ranges::find(phases, event, &Phase::end); phase != phases.end()) {
      recorder_->close(phase->name);
    }
  }

  void after_hooks(Event event) override {
    const auto* phase = std::ranges::find(phases, event, &Phase::start);
    if (recorder_ && phase != phases.end()) recorder_->open(phase->work, phase->name, {});
  }

  void conclude() override {
    std::string tables;
    if (site_.summarises && recorder_ && recorder_->breakdown().steps() > 0) {
      tables = cat("\nprofile of ", counted(recorder_->breakdown().steps(), "step"));
      if (steps_ > 1) tables += " after the first";
      if (dist::is_distributed()) tables += ", on rank 0";
      tables += cat("\n\n", recorder_->breakdown().tables(), '\n');
    }
    recorder_.reset();
    if (!tables.empty() && dist::is_rank0()) print_line(Stream::err, tables);
    for (const JsonTraceFiles& handler : handlers_) {
      if (const fs::path trace = handler.finish(site_.offer); !trace.empty()) log::info("trace: ", trace);
    }
    if (settings_.schedule && !has_begun_cycle_ && steps_ > 0 && dist::is_rank0()) {
      log::warning(
          "prof_schedule: no trace was written, as no epoch came to its first active batch; lower skip_first, wait or "
          "warmup");
    }
  }

 private:
  void start_run(const State& state) {
    continues_run_ = state.clock.batch > 0;
    for (const JsonTraceFiles& handler : handlers_) handler.prepare();
    if (operators_) operators_->prepare();
    clock_.align();
    if (site_.summarises) start_recorder(state);
  }

  void start_recorder(const State& state) {
    std::function<void()> synchronize;
    if (site_.summarises && site_.has_gpu) synchronize = [device = state.model.device] { wait_for_device(device); };
    recorder_.emplace(clock_, state.clock, synchronize);
    if (state.clock.batch_in_epoch > 0) recorder_->open(phases[0].work, phases[0].name, {});
  }

  void start_step(const State& state) {
    action_ = settings_.schedule ? settings_.schedule->at(state.clock.batch_in_epoch) : CyclicSchedule().at(steps_);
    if (action_ == ProfilerAction::warm_up && operators_) operators_->warm_up();
    if (action_ >= ProfilerAction::record && !is_writing_) start_writing(state);
    if (!recorder_) return;
    recorder_->start_step();
    if (steps_ == 1) recorder_->breakdown() = {};  // The first step plans kernels and claims memory.
  }

  void end_step(const State& state, CallbackOutput& output) {
    ++steps_;
    last_step_ = state.clock;
    if (recorder_) recorder_->breakdown().count_step();
    const bool ends_epoch = state.clock.sample_in_epoch >= state.samples_per_epoch;
    if (action_ == ProfilerAction::record && ends_epoch && settings_.schedule) {
      action_ = ProfilerAction::record_and_save;
    }
    if (operators_) output.record.emplace_back("profiler/state", static_cast<int>(action_));
  }

  void start_writing(const State& state) {
    using Mirror = SpanRecorder::Mirror;
    is_writing_ = true;
    has_begun_cycle_ = true;
    clock_.align();
    events_.add_names(::getpid(), "loop");
    if (settings_.system.is_on()) sampler_.emplace(settings_.system, site_.has_gpu, events_);
    if (operators_) operators_->start();
    if (!recorder_) start_recorder(state);
    const Mirror mirror = settings_.operators.with_stack ? Mirror::kernels_and_layers : Mirror::kernels;
    recorder_.value().start_writing(events_, operators_ ? mirror : Mirror::nothing);
  }

  void save() {
    if (!std::exchange(is_writing_, false)) return;
    recorder_.value().stop_writing();
    if (!site_.summarises) recorder_.reset();  // Between cycles the run is as fast as without a profiler.
    const Span own_work(Work::logging, "profiler/save");
    sampler_.reset();
    if (operators_) warn_on_failure([&] { operators_->stop(last_step_, clock_, events_, site_.offer); });
    const std::string events = events_.take();
    for (JsonTraceFiles& handler : handlers_) {
      warn_on_failure([&] { handler.save(last_step_, events, continues_run_, site_.offer); });
    }
  }

  const ProfilerSettings& settings_;
  ProfilerSite site_;
  JsonTraces usual_handler_;
  std::vector<JsonTraceFiles> handlers_;

  SharedClock clock_;
  TraceEvents events_{clock_};
  std::optional<OperatorProfiler> operators_;
  std::optional<SystemSampler> sampler_;
  std::optional<SpanRecorder> recorder_;

  ProfilerAction action_ = ProfilerAction::skip;
  std::int64_t steps_ = 0;
  Clock last_step_;
  bool continues_run_ = false;
  bool is_writing_ = false;
  bool has_begun_cycle_ = false;
};

}  // namespace

std::unique_ptr<Observer> make_profiler(const ProfilerSettings& settings, ProfilerSite site) {
  if (!settings.schedule && !site.summarises) return nullptr;
  return std::make_unique<Profiler>(settings, std::move(site));
}

}  // namespace trainctl
