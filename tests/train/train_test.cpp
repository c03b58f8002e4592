#include <limits>

#include "checkpoint/state_capture.h"
#include "checkpoint/tensor_state.h"
#include "support/support.h"
#include "support/tensors.h"
#include "train/assembly/assemble_device.h"
#include "train/loop.h"
#include "train/run/restore.h"

namespace trainctl {

/// LibTorch prints vectors item by item, so Catch2 needs this to report them.
inline std::ostream& operator<<(std::ostream& out, Event event) { return out << static_cast<int>(event); }

}  // namespace trainctl

namespace trainctl::test {
namespace {

using enum Event;

/// Two batches an epoch, and two to evaluate.
Recipe small_recipe(const std::vector<std::string>& overrides) {
  return Recipe(parse_arguments(overrides, {}), yaml(R"(
    model: {mlp: {hidden: [4], dropout: 0.2}}
    train_dataset: {synthetic: {shape: [3], num_samples: 8}}
    val_dataset: {synthetic: {shape: [3], num_samples: 8}}
    optimizer: {adam: {lr: 0.1}}
    train_batch_size: 4
    max_duration: 1ep
    progress_bar: false
    log_to_console: false
    seed: 1)"));
}

struct Action final : Algorithm {
  explicit Action(std::function<void(Event, State&)> function) : action(std::move(function)) {}
  void apply(Event event, State& state) override { action(event, state); }
  std::function<void(Event, State&)> action;
};

struct Watcher final : Callback {
  explicit Watcher(std::function<void(Event)> function) : action(std::move(function)) {}
  void observe(Event event, const State& /*state*/, CallbackOutput& /*output*/) override { action(event); }
  std::function<void(Event)> action;
};

struct Transcript final : Logger {
  void log(LogLevel /*level*/, const Clock& clock, const Metrics& metrics) override {
    for (const auto& [name, value] : metrics) text += cat(clock.epoch, ' ', clock.batch, ' ', name, ' ', value, '\n');
  }
  std::string text;
};

void fit_with(const std::vector<std::string>& overrides, const std::function<void(Hooks&)>& add_hooks) {
  const Recipe recipe = small_recipe(overrides);
  Assembly run = assemble_for_training(recipe, open_run_data(recipe));
  add_hooks(run.hooks);
  complete(run, recipe);
  move_to_device(run, recipe.hparams());
  Position position;
  Loop(run, recipe.hparams(), position, {}).run();
}

std::vector<Event> events_of(const std::vector<std::string>& overrides) {
  std::vector<Event> events;
  fit_with(overrides, [&](Hooks& hooks) {
    hooks.add("watcher", std::make_unique<Watcher>([&](Event event) { events.push_back(event); }));
  });
  return events;
}

std::vector<Event> joined(std::initializer_list<std::vector<Event>> parts) {
  std::vector<Event> all;
  for (const auto& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

}  // namespace

TEST_CASE("events come in Composer's order") {
  const std::vector microbatch = {before_forward, after_forward,   before_loss,
                                  after_loss,     before_backward, after_backward};
  const auto step = joined(
      {{after_dataloader, batch_start, before_train_batch}, microbatch, microbatch, {after_train_batch, batch_end}});
  const std::vector eval_batch = {eval_batch_start, eval_before_forward, eval_after_forward, eval_batch_end};
  const auto evaluation = joined({{eval_start}, eval_batch, eval_batch, {eval_end}});
  CHECK(events_of({"grad_accum=2", "validate_every_n_batches=2"}) ==
        joined({{init, fit_start, before_dataloader, epoch_start},
                step,
                {batch_checkpoint, before_dataloader},
                step,
                evaluation,
                {batch_checkpoint, epoch_end},
                evaluation,
                {epoch_checkpoint, fit_end}}));
  // A run that ends in mid-epoch does not end the epoch, but is evaluated.
  CHECK(events_of({"grad_accum=2", "max_duration=1ba"}) ==
        joined({{init, fit_start, before_dataloader, epoch_start}, step, {batch_checkpoint}, evaluation, {fit_end}}));
}

TEST_CASE("algorithms nest, and come before callbacks except at init") {
  std::map<Event, std::string> order;
  fit_with({"max_duration=1ba"}, [&](Hooks& hooks) {
    hooks.add("c", std::make_unique<Watcher>([&](Event event) { order[event] += 'c'; }));
    hooks.add("a", std::make_unique<Action>([&](Event event, State& /*state*/) { order[event] += 'a'; }));
    hooks.add("b", std::make_unique<Action>([&](Event event, State& /*state*/) { order[event] += 'b'; }));
  });
  CHECK(order[init] == "cab");
  CHECK(order[before_forward] == "abc");
  CHECK(order[after_forward] == "bac");
}

TEST_CASE("a gradient that is not finite stops the run at its step, though the loss is finite") {
  const auto poison = [](Event event, State& state) {
    if (event == after_backward && state.clock.batch == 1) {
      state.tensors[0].tensor.mutable_grad().fill_(std::numeric_limits<float>::infinity());
    }
  };
  CHECK_THROWS_WITH(fit_with({}, [&](Hooks& hooks) { hooks.add("poison", std::make_unique<Action>(poison)); }),
                    ContainsSubstring("step 2: the gradient is not finite"));
}

TEST_CASE("a run stopped at every possible moment and resumed logs and ends as an unbroken one") {
  const Recipe recipe = small_recipe(
      {"max_duration=7ba", "validate_every_n_batches=2", "compute_training_metrics=true", "schedulers=cosine_decay"});
  const auto continue_from = [&](const Checkpoint* start, int stop_at, const std::shared_ptr<Transcript>& transcript) {
    Assembly run = assemble_for_training(recipe, open_run_data(recipe));
    complete(run, recipe);
    run.hooks.add(transcript);
    Position position = start != nullptr ? restore(run, *start, "memory", {}) : Position{};
    move_to_device(run, recipe.hparams());
    Loop(run, recipe.hparams(), position, {.is_interrupted = [&] { return stop_at-- == 0; }}).run();
    Checkpoint saved{.clock = run.state.clock, .state = {{"metrics", run.state.metrics}}};
    position.store_in(saved);
    StateCapture capture(*run.strategy, true);
    capture.store_model(run.state.tensors, [](const StoreEntry& /*entry*/) { return false; }, saved);
    capture.store_optimizer(*run.state.optimizer, run.state.tensors, saved);
    return saved;
  };
  const auto unbroken_log = std::make_shared<Transcript>();
  const Checkpoint unbroken = continue_from(nullptr, -1, unbroken_log);

  // Seven steps, and seven evaluations of two batches.
  for (int moment = 0; moment < 7 + 14; ++moment) {
    CAPTURE(moment);
    const auto log = std::make_shared<Transcript>();
    const Checkpoint stopped = continue_from(nullptr, moment, log);
    REQUIRE_FALSE(Position::of(stopped).has_ended());
    const Checkpoint resumed = continue_from(&stopped, -1, log);
    CHECK(log->text == unbroken_log->text);
    for (const auto& [name, tensor] : unbroken.tensors) CHECK((resumed.tensors.at(name).bytes == tensor.bytes));
  }
}

}  // namespace trainctl::test
