#include "draft/dense_training.h"

#include <cmath>

#include "base/log.h"
#include "data/dense/dense_data.h"
#include "draft/training_time.h"

namespace trainctl {

namespace {

/// A mirrored left hand, letter or digit is another class.
bool has_handed_classes(const TargetInfo& target) {
  const bool are_characters =
      target.kind == TargetKind::boxes && target.num_classes >= 10 &&
      std::ranges::all_of(target.names, [](const std::string& name) { return name.size() == 1; });
  return are_characters || std::ranges::any_of(target.names, [](const std::string& name) {
           return lower(name).find("left") != std::string::npos || lower(name).find("right") != std::string::npos;
         });
}

void draft_dense_augmentation(Draft& draft, DenseData& data) {
  const auto fill = [](double& key, double usual) { key = key > 0 ? key : usual; };
  fill(data.augmentation.random_scale, 0.3);
  fill(data.augmentation.jitter.brightness, 0.2);
  fill(data.augmentation.jitter.contrast, 0.2);
  if (!data.augmentation.flip && !has_handed_classes(draft.target)) {
    draft.data +=
        "    flip: true  # Remove it if a mirrored object is of another class, as a left and a right hand are.\n";
  }
  if (!data.augmentation.vertical_flip) {
    draft.data += "    # vertical_flip: true  # For images from above, or from a microscope.\n";
  }
}

}  // namespace

std::vector<std::int64_t> sample_size_for(std::int64_t height, std::int64_t width, double scale) {
  const auto side = [&](std::int64_t length) {
    return 32 * std::max<std::int64_t>(std::llround(std::ceil((scale * static_cast<double>(length) / 32) - 0.25)), 2);
  };
  return side(height) == side(width) ? std::vector{side(height)} : std::vector{side(height), side(width)};
}

void draft_dense_training(Draft& draft, DenseData& data, const DenseJob& job) {
  constexpr std::int64_t least_epochs = 10;
  constexpr std::int64_t evaluations = 7;
  draft_dense_augmentation(draft, data);
  draft.held_out = draft.samples > 5000 ? 0.1 : 0.2;
  const auto trained = static_cast<std::int64_t>(static_cast<double>(draft.samples) *
                                                 (draft.val_data.empty() ? 1 - *draft.held_out : 1));
  const std::int64_t batch = std::clamp<std::int64_t>(trained - 1, 1, trained > 2000 ? 16 : 8);
  const std::int64_t steps_an_epoch = std::max<std::int64_t>(trained / batch, 1);
  const std::int64_t epochs = std::max(job.wanted_steps / steps_an_epoch, least_epochs);
  const std::vector<std::int64_t>& size = data.image_size.value();
  const auto pixels = static_cast<double>(epochs * steps_an_epoch * batch * size.front() * size.back());

  const std::string duration = duration_on_this_machine(seconds_for_flops(job.flops_a_pixel * pixels));
  log::info("the job is ", draft.target.objective, "; training ", job.model, " on a pretrained ResNet-18 should take ",
            duration);
  draft.about += ".\n# That should take " + duration;
  draft.model =
      cat("  ", job.model,
          ":\n    backbone: resnet18  # Or resnet50, convnext_tiny, efficientnet_b0, mobilenetv3_large_100.\n",
          "    # pretrained: false  # To train from scratch, without the Hub.\n");
  draft.training =
      cat("optimizer:\n  adamw: {lr: 0.002, weight_decay: 0.01}\n",
          "schedulers:\n  - cosine_decay_with_warmup: {t_warmup: 0.05dur}\ntrain_batch_size: ", batch,
          "\nmax_duration: ", epochs, "ep\nvalidate_every_n_epochs: ", std::max<std::int64_t>(epochs / evaluations, 1),
          "\nprecision: fp32\nseed: 17\n\noutput_dir: runs\nsave_interval: 5m\nsave_best_metric: ", job.metric,
          "  # Also keeps the checkpoint that measures best.\n");
}

std::string evaluation_yaml(std::string_view kind,
                            std::initializer_list<std::pair<std::string_view, std::optional<fs::path>>> keys) {
  std::string text = cat("  ", kind, ":\n");
  for (const auto& [key, path] : keys) {
    if (path) text += cat("    ", key, ": ", in_quotes(path->native()), '\n');
  }
  return text;
}

}  // namespace trainctl
