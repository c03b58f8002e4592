#include <cmath>

#include "algorithms/batch_support.h"
#include "algorithms/kinds.h"
#include "core/device.h"
#include "core/hooks.h"

namespace trainctl {

enum class ResizingMode : std::uint8_t { resize, crop };
template <>
inline constexpr std::array<std::string_view, 2> enum_names<ResizingMode> = {"resize", "crop"};

namespace {

struct ProgressiveResizing final : AlgorithmHparams {
  static constexpr std::string_view key = "progressive_resizing";
  static constexpr std::string_view summary = "Starts on small images, and lets them grow to their full size.";

  ResizingMode mode = ResizingMode::resize;
  double initial_scale = 0.5;
  double finetune_fraction = 0.2;
  double delay_fraction = 0;
  std::int64_t size_increment = 1;
  bool resize_targets = false;

  void describe(Fields& f) override {
    f("mode", mode, "Take the nearest pixels, or a random window.");
    f("initial_scale", initial_scale, "Share of the sides at the start.", {.above = 0, .max = 1});
    f("finetune_fraction", finetune_fraction, "Share of the run, at its end, that has the full size.",
      {.min = 0, .max = 1});
    f("delay_fraction", delay_fraction, "Share of the run before the images start to grow.", {.min = 0, .max = 1});
    f("size_increment", size_increment, "The width is a multiple of this.", {.min = 1});
    f("resize_targets", resize_targets, "Shrink targets with a value for each pixel too.");
  }

  void resolve(Checker& check) override {
    if (delay_fraction + finetune_fraction > 1) {
      check.fail("delay_fraction", "with finetune_fraction it is more than the whole run; lower one of them");
    }
  }

  std::unique_ptr<Algorithm> build(const AlgorithmSite& site) const override {
    require_images(site.data);
    refuse_boxes(site.data);
    if (resize_targets != has_pixel_targets(site.data)) {
      throw BadKey("resize_targets", "the targets have ", resize_targets ? "no" : "a", " value for each pixel; write ",
                   resize_targets ? "false" : "true");
    }
    const auto [height, width] = sides_at(initial_scale, site.least_shape[1], site.least_shape[2]);
    require_other_size(site, height, width);
    site.least_shape = {site.least_shape[0], height, width};
    return algorithm(site.key);
  }

  std::unique_ptr<Algorithm> algorithm(RandomKey random) const;

  double scale_at(double elapsed) const {
    if (elapsed >= 1 - finetune_fraction) return 1;
    return elapsed <= delay_fraction
               ? initial_scale
               : std::lerp(initial_scale, 1.0, (elapsed - delay_fraction) / (1 - finetune_fraction - delay_fraction));
  }

  std::array<std::int64_t, 2> sides_at(double scale, std::int64_t height, std::int64_t width) const {
    const std::int64_t pinned =
        std::llrint(static_cast<double>(width) * scale / static_cast<double>(size_increment)) * size_increment;
    return scale == 1 || pinned >= width ? std::array{height, width} : std::array{height * pinned / width, pinned};
  }

  Tensor shrunk(Tensor pixels, std::array<std::int64_t, 2> sides, Draws draws) const {
    for (std::int64_t axis = -2; const std::int64_t side : sides) {
      const std::int64_t length = pixels.size(axis);
      std::vector<std::int64_t> kept;
      const std::int64_t offset = draws.below(std::max<std::int64_t>(length - side, 1));
      while (std::ssize(kept) < side) {
        kept.push_back(mode == ResizingMode::crop ? offset + std::ssize(kept) : std::ssize(kept) * length / side);
      }
      if (side < length) pixels = index_select(pixels, axis, index_tensor(kept));
      ++axis;
    }
    return pixels;
  }
};

class Resizer final : public Algorithm {
 public:
  Resizer(const ProgressiveResizing& settings, RandomKey random) : settings_(settings), random_(random) {}

  void apply(Event event, State& state) override {
    if (event == Event::after_dataloader) resize(state);
    if (event == Event::batch_end) allow_convolution_timing(true);
  }

 private:
  void resize(State& state) const {
    Batch& batch = state.batch;
    const double scale = settings_.scale_at(state.elapsed_duration());
    const auto sides = settings_.sides_at(scale, batch.inputs[0].size(2), batch.inputs[0].size(3));
    // Each smaller size soon passes, so cuDNN's guess serves for it.
    allow_convolution_timing(sides[1] == batch.inputs[0].size(3));
    batch.inputs[0] = settings_.shrunk(batch.inputs[0], sides, batch_draws(random_, state));
    if (settings_.resize_targets) batch.targets = settings_.shrunk(batch.targets, sides, batch_draws(random_, state));
    state.notes.insert(state.notes.end(), {{"progressive_resizing/height", sides[0]},
                                           {"progressive_resizing/width", sides[1]},
                                           {"progressive_resizing/scale_factor", scale}});
  }

  const ProgressiveResizing& settings_;
  RandomKey random_;
};

std::unique_ptr<Algorithm> ProgressiveResizing::algorithm(RandomKey random) const {
  return std::make_unique<Resizer>(*this, random);
}

}  // namespace

Kind algorithms::progressive_resizing() { return kind<ProgressiveResizing>(); }

}  // namespace trainctl
