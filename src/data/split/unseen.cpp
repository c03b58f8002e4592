#include "data/split/unseen.h"

#include <algorithm>

#include "data/split/holdout.h"
#include "data/split/subset.h"
#include "data/split/text_keys.h"
#include "data/split/text_recognition.h"

namespace trainctl {
namespace {

/// Of the same shards, cut in another way, any sample may have been trained on.
Separation separate_stream(const DatasetPtr& dataset, const DataIdentity& identity, const Provenance& provenance) {
  std::int64_t trained = 0;
  for (const TrainedStream& stream : provenance.record.streams) {
    if (!stream.fingerprint.starts_with(identity.subject + '/')) continue;
    trained = std::max(trained, stream.fingerprint == stream_fingerprint(identity) ? stream.trained : dataset->size());
  }
  if (trained == 0) return {dataset};
  trained = std::min(trained, dataset->size());
  return {tail_after(dataset, trained), head_of(dataset, trained),
          static_cast<double>(trained) / static_cast<double>(dataset->size())};
}

}  // namespace

Separation separate_trained(const DatasetPtr& dataset, DataIdentity identity, const Provenance& provenance) {
  const auto* text = dynamic_cast<const TextWindows*>(dataset.get());
  const bool is_running_text = text != nullptr && text->is_running_text();
  if (!is_running_text && identity.keys.empty()) return separate_stream(dataset, identity, provenance);
  if (provenance.history.keys.empty()) return {dataset};

  const bool is_training_data = identity.fingerprint == provenance.record.fingerprint;
  const std::int64_t lines = is_running_text ? lines_a_passage(text->tokens()) : 0;
  if (is_running_text) identity = text->passages(lines);
  Recognition known;
  if (is_training_data && provenance.record.own_keys == std::ssize(identity.keys)) {
    known.sides.assign(provenance.history.sides.begin(), provenance.history.sides.begin() + provenance.record.own_keys);
  } else {
    known = is_running_text ? recognise_passages(*text, identity, lines, provenance)
                            : recognise_samples(identity, provenance, Purpose::evaluation);
  }

  // From here on, `held_out` is what may be scored, and `unseen` what is unsure.
  std::vector<Side>& sides = known.sides;
  for (std::size_t i = 0; i < sides.size(); ++i) {
    if (sides[i] != Side::unseen) continue;
    const bool has_trained_group =
        !identity.groups.empty() && std::ranges::binary_search(provenance.history.trained_groups, identity.groups[i]);
    if (!known.doubts_new() && !has_trained_group) sides[i] = Side::held_out;
  }
  if (std::ranges::count(sides, Side::held_out) == std::ssize(sides)) return {dataset};
  return {part_on(Side::held_out, sides, dataset, identity), part_on(Side::trained, sides, dataset, identity),
          static_cast<double>(std::ranges::count(sides, Side::trained)) / static_cast<double>(sides.size()),
          part_on(Side::unseen, sides, dataset, identity)};
}

}  // namespace trainctl
