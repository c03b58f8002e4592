#include "core/hooks.h"

#include "core/state.h"

namespace trainctl {

void Hooks::add(std::string name, std::unique_ptr<Algorithm> algorithm) {
  by_name_[std::move(name)] = algorithm.get();
  algorithms_.push_back(std::move(algorithm));
}

void Hooks::add(std::string name, std::unique_ptr<Callback> callback) {
  by_name_[std::move(name)] = callback.get();
  callbacks_.push_back(std::move(callback));
}

void Hooks::add(std::shared_ptr<Logger> logger) { loggers_.push_back(std::move(logger)); }

void Hooks::fire(Event event, State& state) {
  const auto run_callbacks = [&] {
    for (const auto& callback : callbacks_) callback->observe(event, state, outlet_);
  };
  if (event == Event::eval_start) {
    for (const auto& logger : loggers_) logger->flush();
  }
  // Callbacks see what algorithms did, except at `init`, where they must be ready before model surgery.
  if (event == Event::init) run_callbacks();
  tell_algorithms(event, state);
  if (event != Event::init) run_callbacks();
}

void Hooks::tell_algorithms(Event event, State& state) {
  for (std::size_t i = 0; i < algorithms_.size(); ++i) {
    algorithms_[is_closing(event) ? algorithms_.size() - 1 - i : i]->apply(event, state);
  }
  std::ranges::move(state.notes, std::back_inserter(outlet_.record));
  state.notes.clear();
}

void Hooks::begin(State& state) const {
  for (const auto& algorithm : algorithms_) algorithm->begin(state);
}

std::map<std::string, NamedTensors> Hooks::tensors() const {
  std::map<std::string, NamedTensors> all;
  for (const auto& [name, hook] : by_name_) {
    if (const auto* algorithm = dynamic_cast<const Algorithm*>(hook)) all[name] = algorithm->tensors();
  }
  return all;
}

void Hooks::publish(LogLevel level, const Clock& clock) { publish(level, clock, std::exchange(outlet_.record, {})); }

void Hooks::publish(LogLevel level, const Clock& clock, const Metrics& record) const {
  for (const auto& logger : loggers_) logger->log(level, clock, record);
}

void Hooks::keep(const Artifact& artifact) const {
  for (const auto& logger : loggers_) logger->keep(artifact);
}

void Hooks::finish() const {
  for (const auto& logger : loggers_) logger->finish();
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
