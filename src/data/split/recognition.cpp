#include "data/split/recognition.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "data/split/key_index.h"

namespace trainctl {
namespace {

using Matches = std::vector<std::optional<std::size_t>>;

std::int64_t unmatched(const Matches& matches) { return std::ranges::count(matches, Matches::value_type()); }

/// Gives samples that are alike in inputs and target a key each, in the order in which it is asked.
class Occurrences {
 public:
  Occurrences(const DataIdentity& data, std::size_t most) : data_(data), index_(most) {}

  static std::uint64_t like(const DataIdentity& data, std::size_t sample) {
    return hash_with(data.keys[sample].inputs, data.targets.empty() ? 0 : data.targets[sample]);
  }

  std::uint64_t next_key(std::size_t sample) {
    const std::size_t place = index_.find_or_add(like(data_, sample), counts_.size());
    if (place == counts_.size()) counts_.push_back(0);
    return hash_with(like(data_, sample), ++counts_[place]);
  }

 private:
  const DataIdentity& data_;
  KeyIndex index_;
  std::vector<std::uint64_t> counts_;
};

/// Of several equal keys it finds a trained one.
KeyIndex index_of(const SampleHistory& history) {
  KeyIndex index(history.keys.size());
  for (const Side side : {Side::trained, Side::held_out, Side::unseen}) {
    for (std::size_t i = 0; i < history.keys.size(); ++i) {
      if (history.sides[i] == side) index.find_or_add(history.keys[i].inputs, i);
    }
  }
  return index;
}

/// Finds a history's samples by one of their parts, where no other sample has the same.
class PartIndex {
 public:
  PartIndex(const SampleHistory& history, const KeyIndex& whole, std::size_t part)
      : index_(history.keys.size()), counts_(history.keys.size()) {
    double samples = 0;
    for (std::size_t i = 0; i < history.keys.size(); ++i) {
      const SampleKey& key = history.keys[i];
      if (key.parts.at(part) == 0 || whole.find(key.inputs) != i) continue;
      ++counts_[index_.find_or_add(key.parts.at(part), i)];
      ++samples;
    }
    // The Good-Turing estimate, and collisions of the hash.
    chance_ = (2 * static_cast<double>(std::ranges::count(counts_, 2)) / std::max(samples, 1.0)) + (samples / 0x1p32);
  }

  std::optional<std::size_t> find(std::uint32_t value) const {
    const auto entry = index_.find(value);
    return entry && counts_[*entry] == 1 ? entry : std::nullopt;
  }

  /// Whether so many of so many unrelated samples would not be found by chance.
  bool is_significant(double found, double tried) const {
    const double expected = tried * chance_;
    return found > (4 * expected) + (expected > 0.01 ? 2 : 0);
  }

 private:
  KeyIndex index_;
  std::vector<std::int64_t> counts_;
  double chance_;
};

/// Whether more of the unmatched samples that occur once are in the history than fresh data would have there. How often
/// fresh data repeats a sample is judged by how often this data does (Good and Turing).
bool has_too_many_for_chance(const DataIdentity& data, const Matches& matches, const KeyIndex& index, double known) {
  KeyIndex first(matches.size());
  std::vector<std::int64_t> counts(matches.size());
  for (std::size_t i = 0; i < matches.size(); ++i) {
    if (!matches[i]) ++counts[first.find_or_add(Occurrences::like(data, i), i)];
  }
  double found = 0;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] == 1 && index.find(hash_with(Occurrences::like(data, i), 1))) ++found;
  }
  if (found == 0) return false;
  const auto once = static_cast<double>(std::ranges::count(counts, 1));
  const auto twice = static_cast<double>(std::ranges::count(counts, 2));
  const double rate = 2 * (twice + (2 * std::sqrt(twice)) + 2) / once * known / static_cast<double>(counts.size());
  const double chance = 1 - std::exp(-rate);
  return found > (once * chance) + (3 * std::sqrt(once * chance * (1 - chance))) + 1;
}

struct WholeMatches {
  Matches entries;             ///< The history's, for each sample that is there unchanged.
  std::int64_t by_chance = 0;  ///< How many of them may well be other samples that are alike.
};

WholeMatches match_whole(const DataIdentity& data, const SampleHistory& history, const KeyIndex& index,
                         Purpose purpose) {
  Matches matches(data.keys.size());
  std::ranges::transform(data.keys, matches.begin(), [&](const SampleKey& key) { return index.find(key.inputs); });
  // Common samples of another file are other samples, however alike.
  const std::int64_t left = unmatched(matches);
  const bool is_related = 2 * left <= std::ssize(matches) ||
                          has_too_many_for_chance(data, matches, index, static_cast<double>(history.keys.size()));
  if (purpose == Purpose::evaluation && !is_related) return {std::move(matches)};
  Occurrences occurrences(data, data.keys.size());
  for (std::size_t i = 0; i < matches.size(); ++i) {
    const auto entry = index.find(occurrences.next_key(i));
    if (entry && (!matches[i] || history.sides[*entry] == Side::trained)) matches[i] = entry;
  }
  const std::int64_t by_chance = is_related ? 0 : left - unmatched(matches);
  return {std::move(matches), by_chance};
}

/// Adds to `near` the entries that unmatched samples share this part with.
void match_part(const DataIdentity& data, const SampleHistory& history, const PartIndex& index, std::size_t part,
                const Matches& whole, const std::vector<bool>& may_be_corrected, Matches& near) {
  Matches found(whole.size());
  for (std::size_t i = 0; i < whole.size(); ++i) {
    if (!whole[i]) found[i] = index.find(data.keys[i].parts.at(part));
  }
  const bool counts_all = index.is_significant(static_cast<double>(std::ssize(found) - unmatched(found)),
                                               static_cast<double>(unmatched(whole)));
  for (std::size_t i = 0; i < found.size(); ++i) {
    const std::optional<std::size_t> entry = found[i];
    if (!entry || (!counts_all && !may_be_corrected[*entry])) continue;
    if (!near[i] || history.sides[*entry] == Side::trained) near[i] = entry;
  }
}

/// Marks the entries that are matched, and those with the same key.
std::vector<bool> matched_entries(const Matches& matches, const SampleHistory& history, const KeyIndex& index) {
  std::vector<bool> is_matched(history.keys.size());
  for (const auto& entry : matches) {
    if (entry) is_matched[*entry] = true;
  }
  for (std::size_t i = 0; i < is_matched.size(); ++i) {
    if (!is_matched[i]) is_matched[i] = is_matched[index.find(history.keys[i].inputs).value_or(i)];
  }
  return is_matched;
}

}  // namespace

StoredKeys stored_keys(const DataIdentity& data) {
  const std::size_t size = data.keys.size();
  StoredKeys stored{data.keys, std::vector<std::size_t>(size)};
  KeyIndex first(size);
  std::vector<std::size_t> common;
  for (std::size_t i = 0; i < size; ++i) {
    stored.originals[i] = first.find_or_add(data.keys[i].inputs, i);
    if (!data.is_common.empty() && data.is_common[i]) common.push_back(i);
  }
  Occurrences occurrences(data, common.size());
  for (const std::size_t i : common) {
    stored.keys[i] = {occurrences.next_key(i), {0, 0, 0, data.keys[i].parts[SampleKey::sequence_part]}};
    stored.originals[i] = i;
  }
  return stored;
}

void Recognition::count_removed(const Provenance& ancestor, const std::vector<bool>& is_present) {
  removed = 0;
  removed_trained = 0;
  for (std::size_t i = 0; std::cmp_less(i, ancestor.record.own_keys); ++i) {
    if (is_present[i]) continue;
    ++removed;
    if (ancestor.history.sides[i] == Side::trained) ++removed_trained;
  }
  is_version = 2 * removed < ancestor.record.own_keys;
}

std::string Recognition::changes(const std::string& unit) const {
  std::vector<std::string> parts;
  for (const auto& [count, state] : {std::pair(added, "new"), {corrected, "changed"}, {removed, "gone"}}) {
    if (count > 0) parts.push_back(cat(counted(count, unit), count == 1 ? " is " : " are ", state));
  }
  return join(parts, ", ");
}

Recognition recognise_samples(const DataIdentity& data, const Provenance& ancestor, Purpose purpose) {
  const SampleHistory& history = ancestor.history;
  const KeyIndex index = index_of(history);
  auto [matches, by_chance] = match_whole(data, history, index, purpose);
  Recognition known{.is_found = matched_entries(matches, history, index)};
  known.count_removed(ancestor, known.is_found);

  std::vector<bool> may_be_corrected = known.is_found;
  may_be_corrected.flip();
  if (!known.is_version) may_be_corrected.assign(history.keys.size(), false);
  Matches near(matches.size());
  const bool skips_names = data.has_counted_names && purpose == Purpose::evaluation && !known.is_version;
  for (std::size_t part = skips_names ? 1 : 0; part < SampleKey().parts.size() && unmatched(matches) > 0; ++part) {
    match_part(data, history, PartIndex(history, index, part), part, matches, may_be_corrected, near);
  }
  for (std::size_t i = 0; i < matches.size(); ++i) {
    if (const auto entry = near[i]) {
      ++(known.is_found[*entry] ? known.added : known.corrected);
      matches[i] = entry;
    } else if (!matches[i] || std::cmp_greater_equal(matches[i].value_or(0), ancestor.record.own_keys)) {
      ++known.added;
    }
    const auto entry = matches[i];
    known.sides.push_back(entry ? history.sides[*entry] : Side::unseen);
  }
  known.count_removed(ancestor, matched_entries(matches, history, index));
  // If data is about as large as the old, and some of that is in it, cleaning may have changed the rest.
  const std::int64_t before = ancestor.record.own_keys;
  const std::int64_t recognised = before - known.removed - by_chance;
  known.is_version = known.is_version ||
                     (recognised >= std::max<std::int64_t>(before / 20, 3) && 5 * std::ssize(matches) >= 4 * before);
  return known;
}

}  // namespace trainctl
