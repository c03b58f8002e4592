#include <ATen/core/grad_mode.h>
#include <ATen/ops/upsample_bilinear2d.h>

#include <cmath>
#include <numeric>

#include "algorithms/batch_support.h"
#include "algorithms/kinds.h"
#include "core/hooks.h"

namespace trainctl {
namespace {

struct SelectiveBackprop final : AlgorithmHparams {
  static constexpr std::string_view key = "selective_backprop";
  static constexpr std::string_view summary =
      "Trains on a part of each batch, preferring the samples with a high loss.";

  double start = 0.5;
  double end = 0.9;
  double keep = 0.5;
  double scale_factor = 0.5;
  std::int64_t interrupt = 2;

  void describe(Fields& f) override {
    f("start", start, "The share of the run at which it starts.", {.min = 0, .max = 1});
    f("end", end, "And at which it ends.", {.min = 0, .max = 1});
    f("keep", keep, "Share of a batch that is trained on.", {.above = 0, .max = 1});
    f("scale_factor", scale_factor, "Images are shrunk by this for scoring. For other data it must be 1.",
      {.above = 0, .max = 1});
    f("interrupt", interrupt, "Every so many batches, one is used whole. 0 is never.", {.min = 0});
  }

  void resolve(Checker& check) override {
    if (end <= start) check.fail("end", "is not after start; raise it");
  }

  bool goes_first() const override { return true; }

  std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const override {
    if (site.is_pipelined) {
      throw BadKey("", "scores samples with the whole model, which no stage of a pipeline has; remove one of them");
    }
    if (site.data.target.is_dense() || (!site.data.target.shape.empty() && site.data.target.has_classes())) {
      throw BadKey("", "needs one class or value for each sample; remove it");
    }
    if (has_own_loss(site)) {
      throw BadKey("", "the model computes one loss for a whole batch; set model.loss, or remove it");
    }
    if (scale_factor < 1) {
      if (site.data.input_shape.size() != 3) throw BadKey("scale_factor", "only images can be shrunk; write 1");
      require_other_size(site, shrunk(site.least_shape[1]), shrunk(site.least_shape[2]));
      try {
        const ZeroWeights zeros(tensors_of(gather_tensors(*site.state.model.root)));
        losses(site.state.model, site.sample_batch());
      } catch (const c10::Error&) {
        throw BadKey("scale_factor", "cannot shrink integer inputs, or targets with a value for each pixel; write 1");
      }
    }
    return at_event(Event::after_dataloader, [this, random = site.key, parts = site.microbatches](State& state) {
      const double elapsed = state.elapsed_duration();
      if (keep == 1 || elapsed < start || elapsed >= end ||
          (interrupt > 0 && (state.clock.batch_in_epoch + 1) % interrupt == 0)) {
        return;
      }
      const Tensor chosen = index_tensor(choose(losses(state.model, state.batch), parts, batch_draws(random, state)));
      state.batch.transform([&](const Tensor& tensor) { return index_select(tensor, 0, chosen); });
      note_new_batch_size(state, [&](std::int64_t size) { return kept(size, parts); });
    });
  }

  std::int64_t shrunk(std::int64_t side) const { return whole_product(static_cast<double>(side), scale_factor); }

  /// Batch norm needs two in each microbatch.
  std::int64_t kept(std::int64_t size, std::int64_t microbatches) const {
    std::int64_t count = std::max(whole_product(static_cast<double>(size), keep), 2 * microbatches);
    while (count % ((count + microbatches - 1) / microbatches) == 1) ++count;
    return std::min(count, size);
  }

  std::vector<double> losses(const Model& model, Batch batch) const {
    const at::NoGradGuard no_grad;
    Tensor& input = batch.inputs[0];
    if (scale_factor < 1) input = at::upsample_bilinear2d(input, {shrunk(input.size(2)), shrunk(input.size(3))}, false);
    Tensors outputs = model.forward(batch, Mode::eval);
    for (Tensor& output : outputs) output = output.cpu();
    std::vector<double> each;
    for (std::int64_t i = 0; i < batch.size(); ++i) {
      Tensors own = outputs;
      for (Tensor& output : own) output = output.dim() > 0 ? output.slice(0, i, i + 1) : output;
      const auto loss = model.objective->summed_loss(own, batch.slice(i, i + 1)).item<double>();
      each.push_back(std::isnan(loss) ? HUGE_VAL : loss);
    }
    return each;
  }

  /// Weighted sampling without replacement: the first to arrive, at times drawn at the rates of their weights.
  std::vector<std::int64_t> choose(const std::vector<double>& scores, std::int64_t microbatches, Draws draws) const {
    std::vector<std::int64_t> samples(scores.size());
    std::iota(samples.begin(), samples.end(), 0);
    std::ranges::stable_sort(samples, {}, [&](std::int64_t sample) { return scores.begin()[sample]; });
    std::vector<double> log_times(scores.size());
    for (double place = 0.5; const std::int64_t sample : samples) {
      log_times.begin()[sample] = std::log(-std::log(1 - draws.uniform())) - (((1 / keep) - 1) * std::log(place++));
    }
    std::ranges::stable_sort(samples, {}, [&](std::int64_t sample) { return log_times.begin()[sample]; });
    samples.resize(static_cast<std::size_t>(kept(std::ssize(samples), microbatches)));
    return samples;
  }
};

}  // namespace

Kind algorithms::selective_backprop() { return kind<SelectiveBackprop>(); }

}  // namespace trainctl
