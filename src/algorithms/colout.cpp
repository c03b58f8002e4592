#include <ATen/ops/stack.h>

#include "algorithms/batch_support.h"
#include "algorithms/kinds.h"
#include "core/hooks.h"

namespace trainctl {
namespace {

struct Colout final : AlgorithmHparams {
  static constexpr std::string_view key = "colout";
  static constexpr std::string_view summary =
      "Drops random rows and columns of pixels, which also makes a step cheaper.";

  double p_row = 0.15;
  double p_col = 0.15;
  bool batch = true;
  std::string resize_target = "auto";

  void describe(Fields& f) override {
    f("p_row", p_row, "Share of the rows that is dropped.", {.min = 0, .below = 1});
    f("p_col", p_col, "Share of the columns.", {.min = 0, .below = 1});
    f("batch", batch, "Drop the same in all images of a batch. Otherwise each has its own.");
    f("resize_target", resize_target,
      "true, false or auto: whether targets with a value for each pixel lose them too.");
  }

  void resolve(Checker& check) override {
    if (resize_target != "auto") {
      check.attempt("resize_target",
                    [&] { resize_target = Codec<bool>::read(Node::scalar(resize_target)) ? "true" : "false"; });
    }
    if (resize_target == "true" && !batch) check.fail("resize_target", "needs batch: true; change one of them");
  }

  SampleTransform sample_transform(const DataInfo& data) const override {
    require_images(data);
    refuse_boxes(data);
    if (batch) return nullptr;
    if (has_pixel_targets(data)) {
      throw BadKey("batch", "must be true for targets with a value for each pixel; remove this key");
    }
    return [this](Batch& samples, std::span<const std::int64_t> indices, RandomKey random) {
      std::vector<Tensor> images;
      for (const std::int64_t index : indices) {
        images.push_back(thinned(samples.inputs[0][std::ssize(images)], Draws(random.with(index))));
      }
      samples.inputs[0] = at::stack(images);
    };
  }

  std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const override {
    const bool thins_targets = has_pixel_targets(site.data);
    if (resize_target == (thins_targets ? "false" : "true")) {
      throw BadKey("resize_target", "the targets have ", thins_targets ? "a" : "no",
                   " value for each pixel; write auto");
    }
    std::vector<std::int64_t>& least = site.least_shape;
    if (batch) least = {least[0], kept(least[1], p_row), kept(least[2], p_col)};
    require_other_size(site, least[1], least[2]);
    if (!batch) return nullptr;
    return at_event(Event::after_dataloader, [this, thins_targets, random = site.key](State& state) {
      state.batch.inputs[0] = thinned(state.batch.inputs[0], batch_draws(random, state));
      if (thins_targets) state.batch.targets = thinned(state.batch.targets, batch_draws(random, state));
    });
  }

  static std::int64_t kept(std::int64_t length, double dropped) {
    return whole_product(static_cast<double>(length), 1 - dropped);
  }

  Tensor thinned(const Tensor& pixels, Draws draws) const {
    const Tensor rows = index_tensor(draws.subset(pixels.size(-2), kept(pixels.size(-2), p_row)));
    const Tensor columns = index_tensor(draws.subset(pixels.size(-1), kept(pixels.size(-1), p_col)));
    return index_select(index_select(pixels, -2, rows), -1, columns);
  }
};

}  // namespace

Kind algorithms::colout() { return kind<Colout>(); }

}  // namespace trainctl
