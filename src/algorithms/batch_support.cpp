#include "algorithms/batch_support.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/from_blob.h>

#include "base/log.h"
#include "core/hooks.h"

namespace trainctl {
namespace {

class Action final : public Algorithm {
 public:
  Action(Event event, std::function<void(State&)> action) : event_(event), action_(std::move(action)) {}

  void apply(Event event, State& state) override {
    if (event == event_) action_(state);
  }

 private:
  Event event_;
  std::function<void(State&)> action_;
};

}  // namespace

std::unique_ptr<Algorithm> at_event(Event event, std::function<void(State&)> action) {
  return std::make_unique<Action>(event, std::move(action));
}

Tensor index_tensor(const std::vector<std::int64_t>& indices) {
  return at::from_blob(const_cast<std::int64_t*>(indices.data()), {std::ssize(indices)}, at::kLong).clone();
}

std::vector<TargetPart> blend_of(const Batch& batch) {
  std::vector<TargetPart> parts = batch.blend;
  if (parts.empty()) parts.emplace_back().targets = batch.targets;
  return parts;
}

void mix_targets(Batch& batch, const Tensor& partners, double share, bool takes_smoothing) {
  const std::vector<TargetPart> own = blend_of(batch);
  batch.blend.clear();
  for (const TargetPart& part : own) {
    batch.blend.push_back({part.targets, part.share * (1 - share), part.smoothing, part.takes_smoothing});
    batch.blend.push_back({part.targets.index_select(0, partners), part.share * share, part.smoothing,
                           part.takes_smoothing && takes_smoothing});
  }
}

void note_new_batch_size(State& state, const std::function<std::int64_t(std::int64_t)>& new_size) {
  std::int64_t& samples = state.batch.samples_of_all_ranks;
  samples = new_size((samples + state.data_ranks - 1) / state.data_ranks) * state.data_ranks;
}

bool has_own_loss(const AlgorithmSite& site) { return site.state.model.objective->takes_loss_from_model(); }

void require_images(const DataInfo& data) {
  if (data.kind == DataKind::images && data.inputs.size() > 1) {
    throw BadKey("", "would change only one of the two views; remove it");
  }
  if (data.input_shape.size() == 3 && !data.has_integer_input()) return;
  throw BadKey("", "is for images of [channels, height, width] as floats, but the samples have shape ",
               shape_text(data.input_shape), "; remove it");
}

void refuse_boxes(const DataInfo& data) {
  if (data.target.kind != TargetKind::boxes) return;
  throw BadKey(
      "", "changes images in a way that their boxes do not follow; remove it, and use the data's own augmentation");
}

void require_mixable_targets(const DataInfo& data) {
  refuse_boxes(data);
  if (data.target.is_weighted) {
    throw BadKey("", "mixes samples, but not their weights; remove it, or the data's weight");
  }
  if (!data.target.parts.empty()) throw BadKey("", "mixes one target, and the data's go by name; remove it");
}

void require_class_scores(const AlgorithmSite& site) {
  if (!site.data.target.has_classes()) {
    throw BadKey("", "needs one class for each target, which this objective does not have; remove it");
  }
  if (has_own_loss(site)) {
    throw BadKey("", "the model computes its own loss, which this cannot change; set model.loss, or remove it");
  }
}

void require_other_size(const AlgorithmSite& site, std::int64_t height, std::int64_t width) {
  const auto refuse = [&] {
    throw BadKey("", "makes images of ", height, " by ", width,
                 " pixels, which the model cannot take; end the model in global pooling, or shrink less");
  };
  if (height < 1 || width < 1) refuse();
  Batch batch = site.sample_batch();
  batch.images.clear();
  batch.inputs[0] = batch.inputs[0].slice(2, 0, height).slice(3, 0, width).contiguous();
  try {
    const at::NoGradGuard no_grad;
    const ZeroWeights zeros(tensors_of(gather_tensors(*site.state.model.root)));
    site.state.model.forward(batch, Mode::eval);
  } catch (const Error&) {
    refuse();
  } catch (const c10::Error&) {
    refuse();
  }
}

void warn_if_no_epoch_ends(const AlgorithmSite& site, std::string_view name) {
  const Time run = site.state.max_duration;
  if ((run.unit == Unit::batch && run.count() < site.batches_per_epoch) ||
      (run.unit == Unit::sample && run.count() < site.state.samples_per_epoch)) {
    log::warning("algorithms.", name,
                 ": acts at the ends of epochs, and the run ends before the first does, so it has no effect");
  }
}

}  // namespace trainctl
