#include "core/hooks.h"

#include "base/trace.h"
#include "core/event_names.h"
#include "core/state.h"

namespace trainctl {

namespace {

std::string span_name(std::string_view kind, std::string_view hook, Event event) {
  return is_tracing() ? cat(kind, '/', hook.substr(hook.find('.') + 1), "/event/", name_of(event)) : "";
}

}  // namespace

void Hooks::add(std::string name, std::unique_ptr<Algorithm> algorithm) {
  by_name_[name] = algorithm.get();
  algorithms_.emplace_back(std::move(name), std::move(algorithm));
}

void Hooks::add(std::string name, std::unique_ptr<Callback> callback) {
  by_name_[name] = callback.get();
  callbacks_.emplace_back(std::move(name), std::move(callback));
}

void Hooks::add(std::shared_ptr<Logger> logger) { loggers_.push_back(std::move(logger)); }

void Hooks::fire(Event event, State& state) {
  const auto run_callbacks = [&] {
    for (const auto& [name, callback] : callbacks_) {
      const Span span(Work::logging, span_name("callback", name, event));
      callback->observe(event, state, output_);
    }
  };
  if (observer_) observer_->before_hooks(event, state, output_);
  if (event == Event::eval_start) {
    for (const auto& logger : loggers_) logger->flush();
  }
  // Callbacks see what algorithms did, except at `init`, where they must be ready before model surgery.
  if (event == Event::init) run_callbacks();
  tell_algorithms(event, state);
  if (event != Event::init) run_callbacks();
  if (observer_) observer_->after_hooks(event);
}

void Hooks::tell_algorithms(Event event, State& state) {
  for (std::size_t i = 0; i < algorithms_.size(); ++i) {
    const auto& [name, algorithm] = algorithms_[is_closing(event) ? algorithms_.size() - 1 - i : i];
    const Span span(Work::algorithms, span_name("algorithm", name, event));
    algorithm->apply(event, state);
  }
  std::ranges::move(state.notes, std::back_inserter(output_.record));
  state.notes.clear();
}

void Hooks::begin(State& state) const {
  for (const auto& algorithm : algorithms_) algorithm.hook->begin(state);
}

void Hooks::begin(const LogStart& start) const {
  for (const auto& logger : loggers_) logger->begin(start);
}

std::map<std::string, NamedTensors> Hooks::tensors() const {
  std::map<std::string, NamedTensors> all;
  for (const auto& [name, hook] : by_name_) {
    if (const auto* algorithm = dynamic_cast<const Algorithm*>(hook)) all[name] = algorithm->tensors();
  }
  return all;
}

void Hooks::publish(LogLevel level, const Clock& clock) { publish(level, clock, std::exchange(output_.record, {})); }

void Hooks::publish(LogLevel level, const Clock& clock, const Metrics& record) const {
  const Span span(Work::logging, "loggers");
  for (const auto& logger : loggers_) logger->log(level, clock, record);
}

void Hooks::keep(const Artifact& artifact) const {
  for (const auto& logger : loggers_) logger->keep(artifact);
}

void Hooks::finish() const {
  for (const auto& logger : loggers_) logger->finish();
}

void Hooks::conclude(const State& state, const RunOutcome& outcome,
                     const std::function<void(const std::exception_ptr&)>& on_failure) const {
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (...) {
      on_failure(std::current_exception());
    }
  };
  if (observer_) attempt([&] { observer_->conclude(); });
  for (const auto& callback : callbacks_) attempt([&] { callback.hook->conclude(state, outcome); });
  for (const auto& logger : loggers_) attempt([&] { logger->end(outcome); });
  if (outcome.status != "failed") attempt([&] { finish(); });  // For the files that they have just offered.
}

std::string Hooks::records() const {
  for (const auto& logger : loggers_) {
    if (std::string kept = logger->records(); !kept.empty()) return kept;
  }
  return "";
}

SavedHooks Hooks::save() const {
  SavedHooks saved;
  for (const auto& [name, hook] : by_name_) {
    if (Numbers numbers = hook->save(); !numbers.empty()) saved[name] = std::move(numbers);
  }
  return saved;
}

void Hooks::load(const SavedHooks& saved) {
  for (const auto& [name, hook] : by_name_) {
    if (const auto numbers = saved.find(name); numbers != saved.end()) hook->load(numbers->second);
  }
}

}  // namespace trainctl
