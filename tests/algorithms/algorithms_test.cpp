#include <ATen/ops/arange.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/one_hot.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/upsample_nearest2d.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <limits>
#include <numeric>

#include "algorithms/draws.h"
#include "algorithms/weight_average.h"
#include "support/support.h"
#include "support/tensors.h"
#include "train/assembly/assemble.h"

namespace trainctl::test {
namespace {

constexpr std::string_view images = R"(
model: {layers: [conv2d: 2, global_avg_pool, linear: outputs]}
train_dataset: {synthetic: {shape: [1, 20, 30], num_classes: 8}}
)";
constexpr std::string_view text = R"(
model: {gpt2: {model_config: {n_layer: 1, n_head: 1, n_embd: 2}}}
train_dataset: {lm: {use_synthetic: true, use_masked_lm: false, max_seq_length: 40}}
)";

/// A run of 100 batches of 8, whose algorithms are shown batches that a test makes.
struct Bench {
  explicit Bench(const std::string& algorithms, std::string_view start = images)
      : recipe(
            {},
            yaml(cat(
                start,
                "optimizer: {sgd: {lr: 0}}\ntrain_batch_size: 8\nmax_duration: 100ba\nseed: 1\nprogress_bar: false\n",
                "log_to_console: false\nalgorithms: ", algorithms))),
        run(assemble_for_training(recipe, open_run_data(recipe))) {
    for (const StoreEntry& entry : gather_tensors(*run.state.model.root)) materialized(entry.tensor);
  }

  Batch loaded(std::int64_t step, const Tensor& inputs, const Tensor& targets = at::arange(8)) {
    run.state.clock.batch = run.state.clock.batch_in_epoch = step;
    run.state.batch = {.inputs = {inputs}, .targets = targets, .samples_of_all_ranks = inputs.size(0)};
    run.hooks.fire(Event::after_dataloader, run.state);
    return run.state.batch;
  }

  Batch at_loss(std::int64_t step, const Tensor& inputs) {
    run.state.microbatch = {loaded(step, inputs)};
    run.hooks.fire(Event::before_forward, run.state);
    run.hooks.fire(Event::before_loss, run.state);
    return run.state.microbatch.batch;
  }

  /// Checks the loss of random scores against PyTorch's for these shares of the classes.
  void check_targets(const Batch& batch, const Tensor& shares) const {
    const Tensor scores = normal({8, 8}, RandomKey(3));
    CHECK(distance(run.state.model.summed_loss({scores}, batch),
                   at::cross_entropy_loss(scores, shares, {}, at::Reduction::Sum)) < 1e-5);
  }

  Recipe recipe;
  Assembly run;
};

/// Every pixel of image i is i.
Tensor numbered_images() { return at::arange(8, at::kFloat).view({8, 1, 1, 1}).repeat({1, 1, 20, 30}); }

/// Pixel (row, column) of every image is 100 row + column.
Tensor numbered_pixels() {
  return at::arange(20, at::kFloat).mul(100).view({20, 1}).add(at::arange(30)).repeat({8, 1, 1, 1});
}

}  // namespace

TEST_CASE("Beta draws have the mean and the variance of the distribution") {
  const double alpha = GENERATE(0.001, 0.2, 1.0, 8.0);
  Draws draws(RandomKey(1));
  constexpr int count = 20'000;
  double sum = 0;
  double squares = 0;
  for (int i = 0; i < count; ++i) {
    const double offset = draws.beta(alpha) - 0.5;
    sum += offset;
    squares += offset * offset;
  }
  CHECK_THAT(sum / count, WithinAbs(0, 0.01));
  CHECK_THAT(squares / count, WithinRel(1 / (4 * ((2 * alpha) + 1)), 0.03));
}

TEST_CASE("mixup blends targets as it blends inputs, and smoothing listed before it spares the partner's") {
  // Image i has its ith pixel set, so a blended image shows its own shares.
  const Tensor inputs = at::eye(8, 600).view({8, 1, 20, 30});
  Bench plain("{mixup: {alpha: 1}}");
  Bench then_smoothed("{mixup: {alpha: 1}, label_smoothing: {smoothing: 0.2}}");
  Bench smoothed_first("{label_smoothing: {smoothing: 0.2}, mixup: {alpha: 1}}");
  for (std::int64_t step = 0; step < 20; ++step) {
    const Batch batch = plain.at_loss(step, inputs);
    const Tensor shares = batch.inputs[0].flatten(1).slice(1, 0, 8);
    const auto own = shares.diagonal().min().item<double>();
    CHECK((own >= 0.5 && own < 1));
    CHECK(distance(shares.sum(0), at::ones({8})) < 1e-6);
    plain.check_targets(batch, shares);
    plain.check_targets(then_smoothed.at_loss(step, inputs), shares.mul(0.8).add(0.2 / 8));
    plain.check_targets(smoothed_first.at_loss(step, inputs), shares.add(at::eye(8).mul(-0.2).add(0.2 / 8), own));
  }
}

TEST_CASE("cutmix gives each class the share of the pixels that come from its image") {
  Bench bench(GENERATE("{cutmix: {}}", "{cutmix: {uniform_sampling: true}}"));
  double foreign = 0;
  for (std::int64_t step = 0; step < 30; ++step) {
    const Batch batch = bench.at_loss(step, numbered_images());
    const Tensor shares = at::one_hot(batch.inputs[0].flatten(1).to(at::kLong), 8).to(at::kFloat).mean(1);
    bench.check_targets(batch, shares);
    foreign += 1 - shares.diagonal().min().item<double>();
  }
  CHECK(foreign > 3);
  CHECK(Bench("{cutmix: {alpha: 0}}").loaded(0, numbered_images()).inputs[0].equal(numbered_images()));
}

TEST_CASE("cutout clears one square in all images, and with uniform sampling any pixel equally often") {
  const bool is_uniform = GENERATE(false, true);
  Bench bench(cat("{cutout: {uniform_sampling: ", is_uniform ? "true" : "false", "}}"));
  constexpr int steps = 3000;
  Tensor cleared = at::ones({20, 30}).zero_();
  double largest = 0;
  for (std::int64_t step = 0; step < steps; ++step) {
    const Tensor holes = bench.loaded(step, at::ones({2, 1, 20, 30})).inputs[0].eq(0);
    REQUIRE(holes[0].equal(holes[1]));
    cleared.add_(holes[0][0]);
    largest = std::max(largest, holes[0].sum().item<double>());
  }
  CHECK(largest == 100);
  // A pixel is cleared if the centre falls in a square of 10 by 10 around it, or in the part of that which is allowed.
  CHECK_THAT(cleared[10][15].item<double>() / steps, WithinAbs(100.0 / (is_uniform ? 30 * 40 : 20 * 30), 0.02));
  CHECK_THAT(cleared[0][0].item<double>() / steps, WithinAbs(is_uniform ? 100.0 / (30 * 40) : 36.0 / (20 * 30), 0.015));
}

TEST_CASE("colout keeps whole rows and columns in their order") {
  const bool is_shared = GENERATE(true, false);
  Bench bench(cat("{colout: {p_row: 0.3, p_col: 0.15, batch: ", is_shared ? "true" : "false", "}}"));
  Batch batch = bench.loaded(0, numbered_pixels());
  if (const auto transform = bench.recipe->algorithms.all()[0]->sample_transform(bench.run.data)) {
    transform(batch, std::vector<std::int64_t>{0, 1, 2, 3, 4, 5, 6, 7}, RandomKey(1));
  }
  const Tensor pixels = batch.inputs[0].squeeze(1);
  REQUIRE(pixels.sizes() == at::IntArrayRef{8, 14, 25});
  const Tensor rows = pixels.slice(2, 0, 1).floor_divide(100);
  const Tensor columns = pixels.slice(1, 0, 1).remainder(100);
  CHECK(pixels.equal(rows.mul(100).add(columns)));
  CHECK(rows.diff(1, 1).min().item<double>() > 0);
  CHECK(columns.diff(1, 2).min().item<double>() > 0);
  CHECK(pixels[0].equal(pixels[1]) == is_shared);
}

TEST_CASE("progressive resizing follows its schedule, in steps of the increment") {
  const std::string settings = "initial_scale: 0.5, delay_fraction: 0.1, finetune_fraction: 0.4, size_increment: 6";
  Bench resizing(cat("{progressive_resizing: {", settings, "}}"));
  Bench cropping(cat("{progressive_resizing: {mode: crop, ", settings, "}}"));
  // The scales are 0.5, 0.5, 0.6, 0.8 and 1. Half of 30 is 2.5 increments, which rounds to the even 2.
  for (const auto [step, height, width] :
       std::vector<std::array<std::int64_t, 3>>{{0, 8, 12}, {10, 8, 12}, {20, 12, 18}, {40, 16, 24}, {60, 20, 30}}) {
    CHECK(resizing.loaded(step, numbered_pixels())
              .inputs[0]
              .equal(at::upsample_nearest2d(numbered_pixels(), {height, width})));
    const Tensor window = cropping.loaded(step, numbered_pixels()).inputs[0];
    CHECK(window.sub(window.min()).equal(numbered_pixels().slice(2, 0, height).slice(3, 0, width)));
  }
}

TEST_CASE("selective backprop acts in its stretch of the run, and draws samples by the rank of their loss") {
  Bench bench("{selective_backprop: {start: 0.2, end: 0.6, keep: 0.25, interrupt: 3}}");
  for (const auto [step, size] :
       std::vector<std::array<std::int64_t, 2>>{{19, 8}, {20, 8}, {21, 2}, {22, 2}, {58, 2}, {60, 8}}) {
    CHECK(bench.loaded(step, numbered_images()).size() == size);
  }

  // With equal images, the loss of class i is set by the head's bias alone.
  const TensorStore tensors = gather_tensors(*bench.run.state.model.root);
  tensors.at(2).tensor.tensor_data().zero_();
  tensors.at(3).tensor.tensor_data().copy_(at::arange(8).neg());
  std::array<double, 8> firsts{};
  constexpr int tries = 1000;
  for (int attempt = 0; attempt < tries; ++attempt) {
    bench.run.state.data_rank = attempt;
    firsts.at(static_cast<std::size_t>(bench.loaded(21, numbered_images()).targets[0].item<std::int64_t>())) +=
        1.0 / tries;
  }
  constexpr double all_weights = 1016;  // The sum of (i + 0.5)^3.
  for (std::size_t i = 0; i < firsts.size(); ++i) {
    CHECK_THAT(firsts.at(i), WithinAbs(std::pow(static_cast<double>(i) + 0.5, 3) / all_weights, 0.04));
  }
}

TEST_CASE("sequence length warm-up grows rows step by step, also when it has fewer batches than steps") {
  const Tensor ids = at::arange(320).view({8, 40});
  Bench cutting("{seq_length_warmup: {duration: 0.2, min_seq_length: 8, step_size: 8}}", text);
  Bench reshaping("{seq_length_warmup: {duration: 0.2, min_seq_length: 8, step_size: 8, truncate: false}}", text);
  for (const auto [step, length] :
       std::vector<std::array<std::int64_t, 2>>{{0, 8}, {9, 8}, {10, 16}, {15, 24}, {24, 32}, {25, 40}, {99, 40}}) {
    CHECK(cutting.loaded(step, ids, ids.add(1)).targets.equal(ids.add(1).slice(1, 0, length)));
    const Batch batch = reshaping.loaded(step, ids, ids.add(1));
    CHECK(batch.inputs[0].equal(at::arange(320 / length * length).view({-1, length})));
    CHECK(batch.targets.equal(batch.inputs[0].add(1)));
  }
  Bench hurried("{seq_length_warmup: {duration: 0.02}}", text);
  CHECK(hurried.loaded(1, ids, ids).inputs[0].size(1) == 24);
  CHECK(hurried.loaded(2, ids, ids).inputs[0].size(1) == 40);
}

TEST_CASE("the average of a buffer is infinite for as long as the buffer is") {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  State run;
  const Tensor mask = at::ones({3});
  run.tensors = {{.name = "mask", .tensor = mask, .shape = {3}}};
  struct Halving final : WeightAverage {
    Halving() : WeightAverage(true) {}
    void apply(Event /*event*/, State& state) override { update(state, 0.5); }
  } average;
  average.begin(run);
  const auto after = [&](const std::vector<float>& values) {
    std::ranges::copy(values, mask.data_ptr<float>());
    average.apply(Event::batch_end, run);
    const Tensor result = average.tensors().at("mask");
    return std::vector<float>(result.data_ptr<float>(), result.data_ptr<float>() + result.numel());
  };

  CHECK(after({1, 1, 1}) == std::vector<float>{1, 1, 1});
  CHECK(after({3, infinity, -infinity}) == std::vector<float>{2, infinity, -infinity});
  CHECK(after({4, infinity, -infinity}) == std::vector<float>{3, infinity, -infinity});
  CHECK(after({5, 7, -infinity}) == std::vector<float>{4, 7, -infinity});
}

}  // namespace trainctl::test
