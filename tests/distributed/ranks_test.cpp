// A program of its own, because it forks, which only a process without threads may do. Only the ranks touch tensors.
#include <ATen/ops/arange.h>

#include <iostream>

#include "distributed/comm/collectives.h"
#include "distributed/launch/config.h"
#include "distributed/launch/launch.h"
#include "parallel/pipeline.h"
#include "parallel/single_process.h"
#include "support/tensors.h"
#include "support/tied_model.h"

namespace trainctl::test {
namespace {

/// Catch2's own checks would stay behind in the rank's process.
void expect_equal(const Tensor& actual, const Tensor& expected, std::string_view what) {
  if (actual.scalar_type() != expected.scalar_type() || !(distance(actual, expected) < 1e-6)) {
    throw Error(ExitCode::bad_data, what, " differs");
  }
}

bool passes_on(int ranks, const std::function<void()>& body) {
  dist::LaunchOptions options;
  options.flags.nproc = ranks;
  options.report = [](const Error& error) { std::cerr << error.what() << '\n'; };
  const auto main = [&](const std::string& /*device*/) {
    body();
    dist::barrier();
    return ExitCode::ok;
  };
  return dist::run_unmanaged(main, options) == ExitCode::ok;
}

}  // namespace

TEST_CASE("a failure on one rank is not lost") {
  CHECK_FALSE(passes_on(
      2, [] { expect_equal(at::arange(2).mul(dist::get_rank()), at::arange(2).mul(0), "as intended, rank 1"); }));
}

TEST_CASE("gathers and reductions give Noether's values and gradients") {
  CHECK(passes_on(3, [] {
    const int rank = dist::get_rank();
    const Tensor base = at::arange(1, 3, at::kFloat).view({2, 1});
    // Rank r has (r + 1) x base, and weighs what it gets by r + 1. Over the ranks, each adds up to 6.
    const auto gradient = [&](const auto& collective, const Tensor& expected) {
      const Tensor x = base.mul(rank + 1).requires_grad_();
      const Tensor y = collective(x);
      expect_equal(y, expected, "a value");
      y.mul(at::arange(1, y.size(1) + 1)).sum().mul(rank + 1).backward();
      return x.grad();
    };
    const Tensor ones = base.div(base);
    expect_equal(gradient([](const Tensor& x) { return dist::all_gather_grad(x, 1); }, base.mul(at::arange(1, 4))),
                 ones.mul(6 * (rank + 1)), "the gather's gradient");
    expect_equal(gradient([](const Tensor& x) { return dist::all_reduce_sum_grad(x); }, base.mul(6)), ones.mul(6),
                 "the sum's gradient");
    expect_equal(gradient([](const Tensor& x) { return dist::all_reduce_mean_grad(x); }, base.mul(2)), ones.mul(2),
                 "the mean's gradient");
    expect_equal(dist::all_reduce_mean_nograd(base.mul(rank)), base, "the mean");

    const Tensor own = at::arange(3)[rank];
    expect_equal(dist::all_gather_nograd(own), at::arange(3), "gathered scalars");
    expect_equal(dist::all_gather_nograd(own.eq(1)), at::arange(3).eq(1), "gathered booleans");
    expect_equal(dist::all_reduce_sum_nograd(own.to(at::kBFloat16)), at::arange(3).sum().to(at::kBFloat16), "bfloat16");
    const Tensor strided = at::arange(rank, 9, 3).view({1, 3});
    expect_equal(dist::all_gather_nograd_clipped(strided, 7, 1), at::arange(7).view({1, 7}), "the clipped gather");
  }));
}

TEST_CASE("a pipeline with tied weights, two inputs and masked targets has one process's gradients") {
  for (const std::int64_t chunks : {1, 2}) {
    CHECK(passes_on(2, [chunks] {
      const auto state_of = [] {
        State state{.model = tied_model(1), .batch = token_batch()};
        state.tensors = gather_tensors(*state.model.root);
        state.batch.samples_of_all_ranks = state.batch.size();
        return state;
      };
      Hooks hooks;
      State whole = state_of();
      SingleProcess alone(1);
      const auto unscaled = [] { return 1.0; };
      const Tensor loss = alone.accumulate(whole, hooks, unscaled);

      const auto shape = std::make_shared<PipelineHparams>();
      shape->num_microbatches = 4;
      shape->num_model_chunks = chunks;
      if (chunks > 1) shape->schedule = PipelineSchedule::interleaved;
      ParallelSettings settings;
      settings.pipeline.entries = {{"", shape}};
      State stage = state_of();
      Pipeline pipeline(settings, {}, stage, stage.batch);
      std::erase_if(stage.tensors, [](const StoreEntry& entry) { return !entry.placement.is_held; });
      const Tensor one = at::arange(1, 2, at::kDouble);
      expect_equal(one.mul(pipeline.accumulate(stage, hooks, unscaled)), one.mul(loss), "the loss");
      expect_equal(one.mul(pipeline.gradient_norm(stage)), one.mul(alone.gradient_norm(whole)), "the norm");
      for (const StoreEntry& entry : stage.tensors) {
        expect_equal(entry.tensor.grad(),
                     std::ranges::find(whole.tensors, entry.name, &StoreEntry::name)->tensor.grad(), entry.name);
      }
      // Both stages hold the tied weight, and nothing else twice.
      const Tensor held = dist::all_reduce_sum_nograd(one.mul(std::ssize(stage.tensors)));
      expect_equal(held, one.mul(std::ssize(whole.tensors) + 1), "what the stages hold");
    }));
  }
}

}  // namespace trainctl::test
