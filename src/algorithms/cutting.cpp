#include "algorithms/batch_support.h"
#include "algorithms/kinds.h"
#include "core/hooks.h"

namespace trainctl {
namespace {

constexpr std::string_view uniform_help =
    "Let the box's centre lie outside the image, so that every pixel is as likely to be in it.";

/// A view of a random box of these sides, less what lies outside the images. Equal draws give the same box.
Tensor random_box(Tensor images, std::array<std::int64_t, 2> sides, bool is_uniform, Draws draws) {
  for (std::int64_t axis = 2; const std::int64_t side : sides) {
    const std::int64_t length = images.size(axis);
    const std::int64_t centre = is_uniform ? draws.below(length + side) - ((side + 1) / 2) : draws.below(length);
    images = images.slice(axis++, std::clamp<std::int64_t>(centre - (side / 2), 0, length),
                          std::clamp<std::int64_t>(centre + (side / 2), 0, length));
  }
  return images;
}

struct Cutmix final : AlgorithmHparams {
  static constexpr std::string_view key = "cutmix";
  static constexpr std::string_view summary =
      "Fills a box in each image from another of its batch, and blends their classes by area or pastes the mask too.";

  std::optional<std::int64_t> num_classes;
  double alpha = 1;
  bool uniform_sampling = false;

  void describe(Fields& f) override {
    f("num_classes", num_classes, "If it is given, it must be the model's.", {.min = 1});
    f("alpha", alpha, "The box's share of the area is drawn from Beta(alpha, alpha). 0 cuts nothing.", {.min = 0});
    f("uniform_sampling", uniform_sampling, uniform_help);
  }

  std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const override {
    require_images(site.data);
    refuse_boxes(site.data);
    require_class_scores(site);
    const bool has_masks = has_pixel_targets(site.data) && site.data.target.shape.size() == 2;
    if (!site.data.target.shape.empty() && !has_masks) {
      throw BadKey("", "needs one class for each image or pixel; remove it");
    }
    if (num_classes && num_classes != site.state.model.num_classes) {
      throw BadKey("num_classes", "the model has ", site.state.model.num_classes, "; leave it out");
    }
    return at_event(Event::after_dataloader, [this, random = site.key](State& state) {
      if (alpha > 0) cut(state.batch, batch_draws(random, state));
    });
  }

  void cut(Batch& batch, Draws draws) const {
    const Tensor images = batch.inputs[0];
    const Tensor partners = index_tensor(draws.permutation(batch.size()));
    const double ratio = std::sqrt(1 - draws.beta(alpha));
    const std::array sides = {whole_product(static_cast<double>(images.size(2)), ratio),
                              whole_product(static_cast<double>(images.size(3)), ratio)};
    const Tensor filling = index_select(random_box(images, sides, uniform_sampling, draws), 0, partners);
    batch.inputs[0] = images.clone();
    random_box(batch.inputs[0], sides, uniform_sampling, draws).copy_(filling);
    if (batch.targets.dim() == 3) {
      const Tensor masks = batch.targets.unsqueeze(1);
      batch.targets = batch.targets.clone();
      random_box(batch.targets.unsqueeze(1), sides, uniform_sampling, draws)
          .copy_(random_box(masks, sides, uniform_sampling, draws).index_select(0, partners));
      return;
    }
    mix_targets(batch, partners, static_cast<double>(filling.numel()) / static_cast<double>(images.numel()));
  }
};

struct Cutout final : AlgorithmHparams {
  static constexpr std::string_view key = "cutout";
  static constexpr std::string_view summary = "Sets random squares to zero, the same in all images of a batch.";

  std::int64_t num_holes = 1;
  double length = 0.5;
  bool uniform_sampling = false;

  void describe(Fields& f) override {
    f("num_holes", num_holes, "How many squares.", {.min = 0, .max = 1e4});
    f("length", length, "Their side, as a share of the image's shorter one.", {.min = 0, .max = 1});
    f("uniform_sampling", uniform_sampling, uniform_help);
  }

  std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const override {
    require_images(site.data);
    return at_event(Event::after_dataloader, [this, random = site.key](State& state) {
      Tensor& images = state.batch.inputs[0];
      images = images.clone();
      const std::int64_t side = whole_product(static_cast<double>(std::min(images.size(2), images.size(3))), length);
      for (std::int64_t hole = 0; hole < num_holes; ++hole) {
        random_box(images, {side, side}, uniform_sampling, batch_draws(random.with(hole), state)).zero_();
      }
    });
  }
};

}  // namespace

Kind algorithms::cutmix() { return kind<Cutmix>(); }
Kind algorithms::cutout() { return kind<Cutout>(); }

}  // namespace trainctl
