#include "draft/small_convnet.h"

#include <algorithm>

namespace trainctl {

namespace {

/// The stages of recipes/fashion_mnist_fast.yaml. They end in a mean over the image, which learns from fewer samples
/// than that recipe's hidden layer does when the objects are not centred.
std::string network_yaml(std::int64_t side) {
  constexpr std::int64_t last_side = 4;
  constexpr std::int64_t most_channels = 128;
  constexpr std::string_view norm_and_relu = "      - batch_norm\n      - relu\n";
  const std::int64_t width = side < 40 ? 32 : 16;  // Larger images get a further stage.
  std::string text = cat("  layers:\n    width: ", width, "  # `--width ", 2 * width, "` makes it larger.\n    net:\n");
  std::int64_t factor = 1;
  for (bool is_last = false; !is_last; factor = std::min(2 * factor, most_channels / width)) {
    const std::string convolution =
        cat("      - conv2d: {out: ", factor == 1 ? "" : cat(factor, '*'), "width, bias: false}\n");
    text += convolution;
    if (side > last_side) {
      text += "      - max_pool: 2\n";
      side /= 2;
    }
    text += norm_and_relu;
    // Even the smallest image gets two stages.
    is_last = side <= last_side && factor > 1;
    if (!is_last) text += cat(convolution, norm_and_relu);
  }
  return text + "      - global_avg_pool\n      - linear+head: outputs\n";
}

}  // namespace

void draft_small_convnet(Draft& draft, std::int64_t side) {
  constexpr std::int64_t largest_batch = 256;
  constexpr std::int64_t wanted_steps = 400;
  const std::int64_t samples = training_samples(draft);
  const std::int64_t batch = batch_size_for(samples, largest_batch);
  const std::int64_t epochs = std::clamp<std::int64_t>(wanted_steps * batch / samples, 4, 40);
  // The more often a sample is seen, the more it takes to keep the model from learning it by heart.
  const double weight_decay = static_cast<double>(epochs) / 125;
  draft.model = network_yaml(side);
  draft.training = cat("optimizer:\n  muon: {lr: 0.05, momentum: 0.85, weight_decay: ", weight_decay, "}\n",
                       "schedulers:\n  - linear_decay: {}\n", "train_batch_size: ", batch, "\nmax_duration: ", epochs,
                       "ep\n", small_model_closing_yaml(draft.target));
}

}  // namespace trainctl
