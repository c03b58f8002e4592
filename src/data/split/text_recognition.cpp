#include "data/split/text_recognition.h"

#include <algorithm>

#include "data/split/key_index.h"

namespace trainctl {
namespace {

/// Where a history has had one passage.
struct Appearances {
  std::int64_t trained = 0;
  std::int64_t held_out = 0;
  bool is_found = false;
};

class PassageIndex {
 public:
  /// Text of fewer than `telling_length` tokens may well be written twice by chance.
  PassageIndex(const SampleHistory& history, std::int64_t telling_length)
      : history_(history),
        telling_length_(telling_length),
        whole_(history.keys.size()),
        last_lines_(history.keys.size()),
        appearances_(history.keys.size()) {
    for (std::size_t i = 0; i < history.keys.size(); ++i) {
      Appearances& own = appearances_[whole_.find_or_add(history.keys[i].inputs, i)];
      ++(history.sides[i] == Side::trained ? own.trained : own.held_out);
      if (history.sides[i] == Side::trained) last_lines_.find_or_add(history.keys[i].parts[0], i);
    }
  }

  /// A known passage counts only in a run of them that is too long to be chance.
  std::vector<Side> sides_of(const DataIdentity& passages, std::int64_t lines) {
    std::vector<Side> sides(passages.keys.size(), Side::unseen);
    std::size_t run_start = 0;
    std::int64_t evidence = 0;
    for (std::size_t i = 0; i <= sides.size(); ++i) {
      if (i < sides.size()) {
        const std::int64_t length = passages.starts[i + 1] - passages.starts[i];
        if (const auto entry = whole_.find(passages.keys[i].inputs)) {
          Appearances& known = appearances_[*entry];
          known.is_found = true;
          const bool is_stock = length < telling_length_ && known.trained + known.held_out > 1;
          const bool follows_held_out = is_stock && known.held_out > 0 && i > 0 && sides[i - 1] == Side::held_out;
          sides[i] = known.trained == 0 || follows_held_out ? Side::held_out : Side::trained;
          evidence += is_stock ? 0 : length;
          continue;
        }
        // A passage of many lines that has been edited still ends as it did.
        if (lines > 1 && last_lines_.find(passages.keys[i].parts[0])) sides[i] = Side::trained;
      }
      if (evidence < telling_length_) {
        std::ranges::fill(std::span(sides).subspan(run_start, i - run_start), Side::unseen);
      }
      run_start = i + 1;
      evidence = 0;
    }
    return sides;
  }

  std::vector<bool> found() const {
    std::vector<bool> is_found(history_.keys.size());
    for (std::size_t i = 0; i < is_found.size(); ++i) {
      is_found[i] = appearances_[whole_.find(history_.keys[i].inputs).value_or(i)].is_found;
    }
    return is_found;
  }

  bool has(const SampleKey& key) const { return whole_.find(key.inputs).has_value(); }

 private:
  const SampleHistory& history_;
  std::int64_t telling_length_;
  KeyIndex whole_;
  KeyIndex last_lines_;
  std::vector<Appearances> appearances_;
};

/// Gives each of `passages` the side of the `others` that it overlaps. Trained wins.
void carry_over(const DataIdentity& others, const std::vector<Side>& their_sides, const DataIdentity& passages,
                std::vector<Side>& sides) {
  for (std::size_t own = 0, other = 0; own < sides.size() && other < their_sides.size();) {
    sides[own] = std::max(sides[own], their_sides[other]);
    const std::int64_t end = std::min(passages.starts[own + 1], others.starts[other + 1]);
    if (passages.starts[own + 1] == end) ++own;
    if (others.starts[other + 1] == end) ++other;
  }
}

}  // namespace

Recognition recognise_passages(const TextWindows& text, const DataIdentity& passages, std::int64_t lines,
                               const Provenance& ancestor) {
  const bool has_short_tokens = text.info().target.num_classes <= 1000;
  PassageIndex index(ancestor.history, has_short_tokens ? 40 : 12);
  Recognition known{.sides = std::vector(passages.keys.size(), Side::unseen)};
  for (const std::int64_t their_lines : ancestor.record.passage_lines) {
    const DataIdentity cut = their_lines == lines ? passages : text.passages(their_lines);
    carry_over(cut, index.sides_of(cut, their_lines), passages, known.sides);
    known.added = std::ranges::count_if(cut.keys, [&](const SampleKey& key) { return !index.has(key); });
  }
  known.is_found = index.found();
  known.count_removed(ancestor, known.is_found);
  return known;
}

}  // namespace trainctl
