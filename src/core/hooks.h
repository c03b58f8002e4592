#pragma once

#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/batch.h"
#include "core/event.h"
#include "core/logger.h"

namespace trainctl {

struct State;

/// Something that runs at events. What it saves is stored in checkpoints under the hook's name.
class Hook {
 public:
  virtual ~Hook() = default;
  virtual Numbers save() const { return {}; }
  virtual void load(const Numbers& /*saved*/) {}
};

class Algorithm : public Hook {
 public:
  /// Called once the optimizer exists, and before any checkpoint is loaded.
  virtual void begin(State& /*state*/) {}
  virtual void apply(Event event, State& state) = 0;
  /// What it keeps for each of the model's tensors, under that tensor's name. Writing into these restores them.
  virtual NamedTensors tensors() const { return {}; }
};

/// All that a callback can do to a run.
struct CallbackOutput {
  Metrics record;           ///< Added to the record of the current step, epoch or evaluation.
  std::string stop_reason;  ///< Set it to end the run after the current step.
};

class Callback : public Hook {
 public:
  virtual void observe(Event event, const State& state, CallbackOutput& output) = 0;
  /// Called after the last checkpoint, even if the run has failed. So it must take part in no collective.
  virtual void conclude(const State& /*state*/, const RunOutcome& /*outcome*/) {}
};

/// The profiler's view of events, which lets it tell the hooks' time from the loop's.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void before_hooks(Event event, const State& state, CallbackOutput& output) = 0;
  virtual void after_hooks(Event event) = 0;
  virtual void conclude() = 0;
};

using SavedHooks = std::map<std::string, Numbers>;

/// A run's algorithms, callbacks and loggers.
class Hooks {
 public:
  void add(std::string name, std::unique_ptr<Algorithm> algorithm);
  void add(std::string name, std::unique_ptr<Callback> callback);
  void add(std::shared_ptr<Logger> logger);
  void set_observer(std::unique_ptr<Observer> observer) { observer_ = std::move(observer); }

  void begin(State& state) const;
  void begin(const LogStart& start) const;
  void fire(Event event, State& state);
  /// For algorithms alone, when the event must undo what they did but has not really come.
  void tell_algorithms(Event event, State& state);
  CallbackOutput& output() { return output_; }
  /// Hands the current record to the loggers, and starts a new one.
  void publish(LogLevel level, const Clock& clock);
  void publish(LogLevel level, const Clock& clock, const Metrics& record) const;
  void keep(const Artifact& artifact) const;
  void finish() const;
  /// Each hook has its turn, though an earlier one has failed.
  void conclude(const State& state, const RunOutcome& outcome,
                const std::function<void(const std::exception_ptr&)>& on_failure) const;
  std::string records() const;

  /// By the algorithms' names.
  std::map<std::string, NamedTensors> tensors() const;
  SavedHooks save() const;
  void load(const SavedHooks& saved);

 private:
  template <class T>
  struct Named {
    std::string name;
    std::unique_ptr<T> hook;
  };

  std::vector<Named<Algorithm>> algorithms_;
  std::vector<Named<Callback>> callbacks_;
  std::unique_ptr<Observer> observer_;
  std::vector<std::shared_ptr<Logger>> loggers_;
  std::map<std::string, Hook*> by_name_;
  CallbackOutput output_;
};

}  // namespace trainctl
