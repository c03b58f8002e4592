#include <ATen/ops/from_blob.h>

#include <nlohmann/json.hpp>
#include <set>

#include "optim/elementwise.h"
#include "optim/group_optimizer.h"
#include "optim/scheduler.h"
#include "support/support.h"
#include "support/tensors.h"

namespace trainctl::test {
namespace {

Tensor tensor_of(std::vector<double> values, at::ScalarType type) {
  return at::from_blob(values.data(), {std::ssize(values)}, at::kDouble).to(type, false, true);
}

Choice<OptimizerHparams> optimizer_choice(const std::string& key, const std::string& fields) {
  Choice<OptimizerHparams> choice;
  choice.entries.push_back({key, entry<OptimizerHparams>(key, fields)});
  return choice;
}

double rate_at(const std::string& key, const std::string& fields, const Timeline& timeline, const Clock& clock) {
  return entry<Scheduler>(key, fields)->multiplier({timeline, clock});
}

}  // namespace

TEST_CASE("elementwise optimizers take Composer's steps: the plain twins in float64, the fused kernels in float32") {
  std::set<std::string> covered;
  for (const auto& example : nlohmann::json::parse(contents_of(GOLDEN_DIR "/optimizers.json"))) {
    covered.insert(example["optimizer"]);
    for (const auto& [type, tolerance] : {std::pair(at::kDouble, 1e-10), std::pair(at::kFloat, 2e-6)}) {
      const auto hparams = optimizer_choice(example["optimizer"], example["fields"].dump());
      const Tensor weights = tensor_of(example["initial_params"], type).requires_grad_();
      CombinedOptimizer optimizer(hparams->lr);
      optimizer.add_group(hparams, {{"w", weights}});
      for (std::size_t step = 0; step < example["lrs"].size(); ++step) {
        CAPTURE(example["name"].dump(), tolerance, step);
        weights.mutable_grad() = tensor_of(example["grads"][step], type);
        optimizer.step(example["lrs"][step], [] { return StepGate(); });
        CHECK(distance(weights, tensor_of(example["expected_params"][step], at::kDouble)) < tolerance);
      }
    }
  }
  for (const Kind& kind : OptimizerHparams::registry().kinds) {
    const std::unique_ptr<Hparams> hparams = kind.make();
    const bool is_elementwise = dynamic_cast<ElementwiseHparams*>(hparams.get()) != nullptr;
    CHECK(covered.contains(std::string(kind.key)) == is_elementwise);
  }
}

TEST_CASE("a parameter without a gradient is neither decayed nor counted") {
  const auto hparams = optimizer_choice("adamw", "{weight_decay: 0.5}");
  const Tensor weights = tensor_of({1, 2}, at::kFloat).requires_grad_();
  CombinedOptimizer optimizer(hparams->lr);
  optimizer.add_group(hparams, {{"w", weights}});
  optimizer.step(0.1, [] { return StepGate(); });
  CHECK(distance(weights, tensor_of({1, 2}, at::kFloat)) == 0);
  CHECK(optimizer.state().at("w.step").item<std::int64_t>() == 0);
}

TEST_CASE("schedulers give Composer's multiplier at every step") {
  std::set<std::string> covered;
  for (const auto& example : nlohmann::json::parse(contents_of(GOLDEN_DIR "/schedulers.json"))) {
    if (example.contains("quirk")) continue;
    covered.insert(example["scheduler"]);
    const auto scheduler = entry<Scheduler>(example["scheduler"], example["fields"].dump());
    const Timeline timeline(Time::parse(example["max_duration"].get<std::string>()), example["scale_schedule_ratio"],
                            example["batches_per_epoch"]);
    CHECK(timeline.end().str() == example["scaled_max_duration"].get<std::string>());
    Clock clock;
    for (const double expected : example["multipliers"]) {
      CAPTURE(example["name"].dump(), clock.batch);
      CHECK_FALSE(clock.has_reached(timeline.end()));
      CHECK_THAT(scheduler->multiplier({timeline, clock}), WithinAbs(expected, 1e-12 + (1e-10 * expected)));
      clock.finish_batch(example["samples_per_batch"], example["tokens_per_batch"]);
      if (clock.batch_in_epoch == example["batches_per_epoch"].get<std::int64_t>()) clock.finish_epoch();
    }
    CHECK(clock.has_reached(timeline.end()));
  }
  CHECK(covered.size() == Scheduler::registry().kinds.size());
}

TEST_CASE("Composer's faulty schedules are corrected") {
  const Timeline timeline(50_ba, 1, 10);
  CHECK(timeline.scaled(Time::parse("0.58dur")) == 29_ba);
  CHECK(rate_at("polynomial", "{power: 0.5, t_max: 10ba, alpha_f: 0.1}", timeline, {.batch = 20}) == 0.1);
  CHECK(rate_at("cosine_decay_with_warmup", "{t_warmup: 5ba, t_max: 5ba}", timeline, {.batch = 5}) == 0);
  CHECK(rate_at("linear_decay_with_warmup", "{t_warmup: 100ba}", timeline, {.batch = 40}) == 0.4);
  CHECK_THROWS_WITH(rate_at("step", "{step_size: 0.01dur}", timeline, {}), ContainsSubstring("step_size"));
  CHECK_THROWS_WITH(rate_at("cosine_decay_with_warmup", "{t_warmup: 5sp}", timeline, {}),
                    ContainsSubstring("one unit"));
}

TEST_CASE("several schedulers multiply, and can step by epoch") {
  const auto line = entry<Scheduler>("linear_decay", "{}");
  const auto half = entry<Scheduler>("constant", "{alpha: 0.5}");
  Schedule schedule{0.2, {line.get(), half.get()}, Timeline(4_ep, 1, 10)};
  const Clock clock{.epoch = 1, .batch = 15, .batch_in_epoch = 5};
  CHECK_THAT(schedule.rate(clock), WithinRel(0.2 * 0.5 * 25 / 40, 1e-12));
  schedule.steps_every_batch = false;
  CHECK_THAT(schedule.rate(clock), WithinRel(0.2 * 0.5 * 30 / 40, 1e-12));
}

}  // namespace trainctl::test
