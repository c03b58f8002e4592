#include "draft/photo_backbones.h"

#include <algorithm>
#include <cmath>

#include "base/assets.h"
#include "base/log.h"
#include "base/machine.h"
#include "data/image/image_folder.h"
#include "draft/training_time.h"
#include "models/hub/from_pretrained.h"
#include "remote/repository.h"

namespace trainctl {
namespace {

constexpr std::int64_t usual_photo_side = 224;
constexpr std::int64_t dinov2_patch = 14;

struct PhotoBackbone {
  std::string_view name;
  bool is_dinov2 = false;
  /// The time of a forward pass at the usual size, in operations of a large matmul.
  double flops = 0;
  double training_passes = 3;  ///< What a training step costs, in forward passes.
};

// DINOv2's features tell most things apart as they are, so only its last two blocks are trained.
constexpr PhotoBackbone dinov2_base{"facebook/dinov2-base", true, 50e9, 1.35};
constexpr PhotoBackbone dinov2_small{"facebook/dinov2-small", true, 14e9, 1.35};
constexpr PhotoBackbone convnext_atto{"timm/convnext_atto.d2_in1k", false, 2.6e9, 3};

struct PhotoWork {
  double samples = 0;  ///< That are trained on.
  double area = 1;     ///< Of a sample, as a share of the usual one.

  /// A new head needs some dozens of steps. A network that is trained in full needs more.
  std::int64_t epochs(const PhotoBackbone& backbone) const {
    const double wanted_samples = backbone.is_dinov2 ? 1200 : 6000;
    return std::min<std::int64_t>(std::llround(std::ceil(wanted_samples / samples)), 15);
  }

  double seconds(const PhotoBackbone& backbone) const {
    constexpr double evaluated_share = 0.25;
    constexpr double flops_to_decode = 3e8;
    const auto visits = static_cast<double>(epochs(backbone));
    const double passes = (visits * backbone.training_passes) + (std::min(visits, 2.0) * evaluated_share);
    const double flops = samples * ((passes * area * backbone.flops) + (visits * flops_to_decode));
    return seconds_for_flops(flops);
  }
};

const PhotoBackbone& backbone_for(const PhotoWork& work, const std::vector<std::int64_t>& crop) {
  constexpr double short_wait_in_seconds = 150;
  constexpr double long_wait_in_seconds = 1800;
  constexpr std::int64_t bytes_for_base = 4'000'000'000;
  const bool has_whole_patches = crop.front() == crop.back() && crop.front() % dinov2_patch == 0;
  if (!has_whole_patches || work.seconds(dinov2_small) > long_wait_in_seconds) return convnext_atto;
  return work.seconds(dinov2_base) < short_wait_in_seconds && memory_size() > bytes_for_base ? dinov2_base
                                                                                             : dinov2_small;
}

std::string photo_model_yaml(const PhotoBackbone& chosen, const PhotoWork& work) {
  std::string text = cat("  from_pretrained:\n    name: ", chosen.name, '\n');
  if (!chosen.is_dinov2) {
    text += "    new_head: true\n";
  } else if (chosen.name != dinov2_base.name) {
    text += cat("    # ", dinov2_base.name, " is larger, and takes ", rough_duration(work.seconds(dinov2_base)), ".\n");
  }
  text += cat("# Without the Hub, ", scratch_advice, ".\n");
  if (chosen.is_dinov2) {
    text += "freeze: [dinov2.embeddings, \"dinov2.encoder.layer.[0-9]\"]  # All but the last two blocks.\n";
  }
  return text;
}

std::string photo_training_yaml(const PhotoBackbone& chosen, const PhotoWork& work) {
  const std::int64_t usual_batch = work.samples > 2000 ? 32 : 16;
  const std::int64_t batch = std::clamp<std::int64_t>(std::llround(work.samples / 4), 2, usual_batch);
  const std::int64_t epochs = work.epochs(chosen);
  std::string text =
      cat("optimizer:\n  adamw: {lr: ", chosen.is_dinov2 ? "0.00005" : "0.0002", ", weight_decay: 0.01}\n");
  text += cat("param_groups:\n  - {params: [", chosen.is_dinov2 ? "classifier" : "head.fc",
              "], lr: 0.002}  # The new head has the most to learn.\n");
  text += "  - {params: [\"*\"], ndim: 1, weight_decay: 0}  # Norms and biases are not decayed.\n";
  text += "schedulers:\n  - cosine_decay_with_warmup: {t_warmup: 0.1dur}\n";
  text += cat("train_batch_size: ", batch, "\nmax_duration: ", epochs, "ep\n");
  return cat(text, "validate_every_n_epochs: ", (epochs + 1) / 2, "\nsave_interval: 10m\n", transformer_closing_yaml);
}

/// Only the small config is fetched. The draft stands either way, since it may be for another machine.
void warn_if_out_of_reach(const std::string& name) {
  try {
    Repository::open(name).get(config_file, 0);
  } catch (const Error& error) {
    log::warning(error.what(), "; or ", scratch_advice);
  }
}

}  // namespace

void draft_photo_fine_tuning(Draft& draft, ImageFolder& folder, std::int64_t shorter_side) {
  const std::int64_t patches = (shorter_side + dinov2_patch - 1) / dinov2_patch;
  const std::int64_t side = std::clamp(patches * dinov2_patch, usual_photo_side / 2, usual_photo_side);
  if (!folder.crop_size) folder.crop_size = {{side}};
  const std::vector<std::int64_t>& crop = *folder.crop_size;
  // The model's own would cut off a margin too.
  if (!folder.resize_size) folder.resize_size = std::ranges::min(crop);

  draft.held_out = draft.samples > 5000 ? 0.1 : 0.2;
  const double trained_share = draft.val_data.empty() ? 1 - *draft.held_out : 1;
  const PhotoWork work{.samples = trained_share * static_cast<double>(draft.samples),
                       .area = static_cast<double>(crop.front() * crop.back()) / (usual_photo_side * usual_photo_side)};
  const PhotoBackbone& chosen = backbone_for(work, crop);
  const std::string duration = duration_on_this_machine(work.seconds(chosen));
  log::info("fine-tuning ", chosen.name, " should take ", duration);
  warn_if_out_of_reach(std::string(chosen.name));
  draft.about += ".\n# That should take " + duration;
  draft.model = photo_model_yaml(chosen, work);
  draft.training = photo_training_yaml(chosen, work);
}

}  // namespace trainctl
