#pragma once

#include "algorithms/algorithm_hparams.h"
#include "algorithms/draws.h"
#include "core/device.h"
#include "core/hooks.h"
#include "core/state.h"

namespace trainctl {

/// An algorithm without state that acts at one event.
std::unique_ptr<Algorithm> at_event(Event event, std::function<void(State&)> action);

/// Draws for this rank's batch, and for its current microbatch.
inline Draws batch_draws(RandomKey key, const State& state) {
  return Draws(key.with(state.clock.batch).with(state.data_rank));
}
inline Draws microbatch_draws(RandomKey key, const State& state) {
  return Draws(key.with(state.clock.batch).with(state.data_rank).with(state.microbatch.index));
}

Tensor index_tensor(const std::vector<std::int64_t>& indices);

/// The batch's blend; for plain targets, the blend of them alone.
std::vector<TargetPart> blend_of(const Batch& batch);

/// Gives `share` of each sample's targets to those of sample `partners[i]`.
void mix_targets(Batch& batch, const Tensor& partners, double share, bool takes_smoothing = true);

/// Tells the step how each rank's number of samples has changed. All ranks must give the same function.
void note_new_batch_size(State& state, const std::function<std::int64_t(std::int64_t)>& new_size);

inline bool has_pixel_targets(const DataInfo& data) {
  return data.target.shape.size() >= 2 &&
         std::ranges::equal(std::span(data.target.shape).last(2), std::span(data.input_shape).last(2));
}

/// Whether the model computes its loss itself, from the plain targets of a whole batch.
bool has_own_loss(const AlgorithmSite& site);

/// For an algorithm that acts at the ends of epochs.
void warn_if_no_epoch_ends(const AlgorithmSite& site, std::string_view name);

// These throw BadKey.
void require_images(const DataInfo& data);
/// For an algorithm that moves or blends pixels.
void refuse_boxes(const DataInfo& data);
void require_mixable_targets(const DataInfo& data);
void require_class_scores(const AlgorithmSite& site);
/// Tries the model on images of this size.
void require_other_size(const AlgorithmSite& site, std::int64_t height, std::int64_t width);

}  // namespace trainctl
