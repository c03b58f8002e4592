#include "data/split/holdout.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/machine.h"
#include "data/split/partition.h"
#include "data/split/subset.h"
#include "data/split/target_sequence.h"
#include "data/split/text_keys.h"
#include "data/split/text_recognition.h"

namespace trainctl {
namespace {

void report_absent_classes(const Dataset& held_out, const std::string& key) {
  if (held_out.info().target.kind != TargetKind::classes) return;
  std::vector<std::string> absent = held_out.info().target.names;
  for (std::int64_t index = 0; index < held_out.size() && !absent.empty(); ++index) {
    absent.at(static_cast<std::size_t>(held_out.label(index))).clear();
  }
  std::erase(absent, "");
  if (!absent.empty()) {
    log::warning(key, " holds out no sample of ", few_of(absent), ", so the metrics say nothing of that");
  }
}

/// Goes through one data set, and fills a Holdout.
class DataSplitter {
 public:
  DataSplitter(DatasetPtr dataset, const SplitRequest& request)
      : dataset_(std::move(dataset)),
        text_(dynamic_cast<const TextWindows*>(dataset_.get())),
        request_(request),
        settings_(request.settings),
        ancestor_(request.ancestor != nullptr ? *request.ancestor : none_),
        data_(identity_of(*dataset_)) {}

  Holdout split() {
    record() = {.fingerprint = data_.fingerprint,
                .split = settings_,
                .split_seed = request_.ancestor != nullptr ? ancestor_.record.split_seed : request_.seed,
                .passage_lines = ancestor_.record.passage_lines,
                .streams = ancestor_.record.streams};
    result_.subject = data_.subject;
    require_suitable_settings();
    if (is_same_data() && settings_ == ancestor_.record.split && can_repeat()) {
      repeat();
    } else if (text_ != nullptr && text_->is_running_text()) {
      split_running_text();
    } else if (data_.keys.empty() && dataset_->is_sequential()) {
      split_stream();
    } else {
      split_samples();
    }
    if (request_.ancestor == nullptr || is_same_data()) {
      result_.change.clear();
    } else if (result_.change.empty()) {
      result_.change = "its content differs";
    }
    return std::move(result_);
  }

 private:
  DataRecord& record() { return result_.provenance.record; }
  SampleHistory& history() { return result_.provenance.history; }
  bool is_same_data() const { return data_.fingerprint == ancestor_.record.fingerprint; }

  void require_suitable_settings() const {
    // Conversations, tagged text and copies of images have groups that no column gives.
    const DataInfo& info = dataset_->info();
    const bool has_columns =
        !info.target.is_for_each_token() && (info.kind != DataKind::images || !info.target.columns.empty());
    const bool has_group_column = !data_.groups.empty() && has_columns;
    for (const auto& [key, is_unmet] : {std::pair("val_group", !settings_.group.empty() && !has_group_column),
                                        {"val_time", !settings_.time.empty() && data_.times.empty()}}) {
      if (is_unmet) throw BadKey(key, "names a column, and only tables and labelled text have those; remove it");
    }
    if (settings_.folds > 0 && data_.keys.empty() && dataset_->is_sequential()) {
      throw BadKey("val_folds", "running text and streams have no samples to deal out; use val_fraction");
    }
    const auto is_unknown = [&](const TrainedStream& stream) {
      return stream.kind == request_.kind && stream.fingerprint.empty();
    };
    if (settings_.holds_out() && !data_.is_synthetic && std::ranges::any_of(ancestor_.record.streams, is_unknown)) {
      throw cannot_know("the checkpoint is of format 1, and the data that it was trained on is changed or gone");
    }
  }

  Error cannot_know(std::string_view cause) const {
    return Error(ExitCode::bad_data, settings_.key(), ": ", cause,
                 ", so samples that it has trained on could be held out; restore that data, or evaluate on a "
                 "val_dataset, with ",
                 settings_.key(), "=None");
  }

  Error leaves_none(bool for_training, bool is_due_to_ancestor) const {
    if (is_due_to_ancestor && !for_training) {
      return Error(ExitCode::bad_data, settings_.key(),
                   ": the checkpoint has trained on this data, and too little is known to be new to hold any out; "
                   "evaluate on a val_dataset, with ",
                   settings_.key(), "=None");
    }
    std::string_view remedy = for_training || settings_.folds > 0 ? "lower it" : "raise it";
    if (!settings_.group.empty()) remedy = "change it, or choose a val_group with more groups";
    if (!settings_.time.empty()) remedy = "change it, or choose a val_time with more times";
    const std::string part = settings_.folds > 0 ? cat("fold ", settings_.fold) : cat(settings_.fraction);
    return Error(ExitCode::bad_recipe, settings_.key(), ": ", part, " of ", dataset_->size(),
                 " samples leaves none for ", for_training ? "training" : "evaluation", "; ", remedy);
  }

  /// A tail cannot be taken over if the text is now cut into other windows.
  bool can_repeat() const {
    const DataRecord& before = ancestor_.record;
    if (before.tail_of > 0) return before.tail_of == dataset_->size() && before.own_keys > 0;
    return !data_.keys.empty() && before.own_keys == std::ssize(data_.keys);
  }

  void repeat() {
    history() = ancestor_.history;
    record().own_keys = ancestor_.record.own_keys;
    if (ancestor_.record.tail_of > 0) return take_tail(0);
    const std::vector<Side>& sides = history().sides;
    take_sides({sides.begin(), sides.begin() + record().own_keys}, false);
  }

  /// The first `trained` samples stay in training.
  void take_tail(std::int64_t trained) {
    const std::int64_t size = dataset_->size();
    result_.kept = dataset_;
    if (!settings_.holds_out()) return;
    const std::int64_t kept =
        std::max<std::int64_t>(size - std::llround(static_cast<double>(size) * settings_.fraction), trained);
    if (kept == 0 || kept >= size) throw leaves_none(kept == 0, trained >= size);
    result_.kept = head_of(dataset_, kept);
    result_.held_out = tail_after(dataset_, kept);
    result_.held_out_fingerprint = cat(data_.fingerprint, '/', kept);
    record().tail_of = size;
  }

  /// Takes the tail, and says which keys lie wholly in it.
  std::vector<Side> sides_by_tail() {
    take_tail(0);
    const std::int64_t kept = result_.kept->size();
    std::vector<Side> sides(data_.keys.size(), Side::trained);
    for (std::size_t i = 0; i < sides.size() && result_.held_out; ++i) {
      const bool is_kept = text_ != nullptr ? data_.starts[i] < text_->tokens_in(kept) : std::cmp_less(i, kept);
      if (!is_kept) sides[i] = Side::held_out;
    }
    return sides;
  }

  void take_sides(const std::vector<Side>& sides, bool has_known) {
    result_.kept = dataset_;
    if (!settings_.holds_out()) return;
    const std::vector<std::int64_t> kept = members_on(Side::trained, sides);
    const DatasetPtr fitted = kept.empty() || text_ != nullptr ? nullptr : dataset_->fitted_on(kept);
    result_.kept = part_on(Side::trained, sides, fitted ? fitted : dataset_, data_);
    result_.held_out = part_on(Side::held_out, sides, fitted ? fitted : dataset_, data_);
    if (!result_.kept || !result_.held_out) throw leaves_none(!result_.kept, has_known);
    report_absent_classes(*result_.held_out, settings_.key());

    std::uint64_t sum = 0;  // The order does not matter to a score.
    for (std::size_t i = 0; i < data_.keys.size(); ++i) {
      if (sides[i] == Side::held_out) {
        sum += hash_with(data_.keys[i].inputs, data_.targets.empty() ? 0 : data_.targets[i]);
      }
    }
    result_.held_out_fingerprint = hex(sum);
  }

  /// Of what the data no longer has, only trained samples are remembered.
  void remember(std::vector<SampleKey> keys, std::vector<Side> sides, const std::vector<bool>& is_replaced) {
    SampleHistory& own = history();
    const SampleHistory& before = ancestor_.history;
    own.trained_groups = before.trained_groups;
    for (std::size_t i = 0; i < data_.groups.size(); ++i) {
      if (sides[i] == Side::trained && data_.groups[i] != 0) own.trained_groups.push_back(data_.groups[i]);
    }
    std::ranges::sort(own.trained_groups);
    own.trained_groups.erase(std::ranges::unique(own.trained_groups).begin(), own.trained_groups.end());

    record().own_keys = std::ssize(keys);
    own.keys = std::move(keys);
    own.sides = std::move(sides);
    own.sides.resize(own.keys.size());
    for (std::size_t i = 0; i < before.keys.size(); ++i) {
      if (before.sides[i] != Side::trained || (!is_replaced.empty() && is_replaced[i])) continue;
      own.keys.push_back(before.keys[i]);
      own.sides.push_back(Side::trained);
    }
  }

  void split_stream() {
    std::vector<TrainedStream>& streams = record().streams;
    const std::string fingerprint = stream_fingerprint(data_);
    const auto is_other = [&](const TrainedStream& stream) {
      return stream.kind == request_.kind && stream.fingerprint != fingerprint;
    };
    auto same = std::ranges::find(streams, fingerprint, &TrainedStream::fingerprint);
    const bool goes_on = same != streams.end() && is_same_data() && settings_ == ancestor_.record.split;
    if (settings_.holds_out() && !data_.is_synthetic && !goes_on && std::ranges::any_of(streams, is_other)) {
      throw cannot_know(
          cat("the checkpoint has trained on other ", request_.kind, " data, whose samples are not listed"));
    }
    take_tail(same != streams.end() ? same->trained : 0);
    remember({}, {}, {});
    if (data_.is_synthetic) return;
    if (same == streams.end()) same = streams.insert(streams.end(), {request_.kind, fingerprint, 0});
    same->trained = std::max(same->trained, result_.kept->size());
  }

  void split_samples() {
    const std::size_t size = data_.keys.empty() ? static_cast<std::size_t>(dataset_->size()) : data_.keys.size();
    if (settings_.holds_out()) {
      require_memory(80 * static_cast<double>(size), "splitting the data", "use fewer samples");
    }
    StoredKeys stored = stored_keys(data_);
    PriorSplit prior{.split = ancestor_.record.split};
    Recognition& known = prior.known;
    if (!ancestor_.history.keys.empty() && !data_.keys.empty()) known = recognise(stored);

    std::vector<Side> sides(data_.keys.size(), Side::trained);
    if (request_.is_of_format_1 && dataset_->info().target.has_tokens()) {
      sides = sides_by_tail();
    } else if (settings_.holds_out()) {
      if (request_.is_of_format_1) stored.originals.clear();
      const auto label = [&](std::size_t i) {
        return text_ != nullptr ? 0 : dataset_->label(static_cast<std::int64_t>(i));
      };
      const Population samples{.size = size,
                               .label = label,
                               .originals = std::move(stored.originals),
                               .groups = data_.groups,
                               .times = data_.times};
      sides = partition(samples, settings_, prior, RandomKey(record().split_seed).with("holdout"));
      take_sides(sides, std::ranges::count(known.sides, Side::trained) > 0);
    } else {
      result_.kept = dataset_;
    }
    // A trained sample that is now on neither side must not be forgotten.
    if (std::ranges::count(sides, Side::unseen) > 0) known.is_found.clear();
    remember(std::move(stored.keys), std::move(sides), known.is_found);
  }

  Recognition recognise(const StoredKeys& stored) {
    Recognition known = recognise_samples(data_, ancestor_, Purpose::training);
    result_.change = known.changes(text_ != nullptr ? "record" : "sample");
    if (result_.change.empty() && std::ssize(stored.keys) != ancestor_.record.own_keys) {
      result_.change = cat("it had ", with_commas(ancestor_.record.own_keys), " samples, and copies make that ",
                           with_commas(std::ssize(stored.keys)));
    } else if (result_.change.empty()) {
      const bool is_in_order =
          std::ranges::equal(stored.keys, std::span(ancestor_.history.keys).first(stored.keys.size()), {},
                             &SampleKey::inputs, &SampleKey::inputs);
      result_.change = is_in_order ? "the inputs are the same, but targets or other values have changed"
                                   : "its samples are in another order";
    }
    for (std::size_t i = 0; i < data_.groups.size(); ++i) {
      const bool is_trained = std::ranges::binary_search(ancestor_.history.trained_groups, data_.groups[i]);
      if (is_trained && data_.times.empty()) known.sides[i] = Side::trained;
    }
    return known;
  }

  void split_running_text() {
    const std::int64_t lines = lines_a_passage(text_->tokens());
    DataIdentity passages = text_->passages(lines);
    data_.keys = std::move(passages.keys);
    data_.starts = std::move(passages.starts);
    std::vector<std::int64_t>& all_lines = record().passage_lines;
    const bool was_cut_alike = all_lines == std::vector{lines};
    Recognition known;
    if (!all_lines.empty()) {
      known = recognise_passages(*text_, data_, lines, ancestor_);
      result_.change = known.changes(all_lines.back() == 1 ? "line" : "passage");
    }
    std::erase(all_lines, lines);
    all_lines.push_back(lines);

    std::vector<Side> sides = known.sides;
    if (is_same_data() && ancestor_.record.own_keys == std::ssize(data_.keys)) {
      sides.assign(ancestor_.history.sides.begin(), ancestor_.history.sides.begin() + ancestor_.record.own_keys);
    }
    if (!settings_.holds_out() || std::ranges::count(sides, Side::unseen) == std::ssize(sides)) {
      sides = sides_by_tail();
      if (settings_.holds_out()) known.is_found.clear();
    } else {
      hold_out_last_passages(known, sides);
      take_sides(sides, true);
    }
    if (!was_cut_alike) known.is_found.clear();
    remember(data_.keys, std::move(sides), known.is_found);
  }

  /// Holds out the end of the new text, and what was held out before as far as the fraction still asks for it.
  void hold_out_last_passages(const Recognition& known, std::vector<Side>& sides) const {
    const auto length = [&](std::size_t i) { return static_cast<double>(data_.starts[i + 1] - data_.starts[i]); };
    const auto tokens_on = [&](Side side) {
      double sum = 0;
      for (std::size_t i = 0; i < sides.size(); ++i) sum += sides[i] == side ? length(i) : 0;
      return sum;
    };
    const auto keep_last = [&](Side side, double share) {
      double wanted = share * tokens_on(side);
      for (std::size_t i = sides.size(); i-- > 0;) {
        if (sides[i] != side) continue;
        sides[i] = wanted > 0 ? Side::held_out : Side::trained;
        wanted -= length(i);
      }
    };
    const double fraction = settings_.fraction;
    const double filled = tokens_on(Side::held_out) / (fraction * static_cast<double>(text_->tokens()));
    if (fraction < ancestor_.record.split.fraction) {
      keep_last(Side::held_out, fraction / ancestor_.record.split.fraction);
    }
    keep_last(Side::unseen, known.may_hold_out_new(filled) ? fraction : 0);
  }

  DatasetPtr dataset_;
  const TextWindows* text_;
  const SplitRequest& request_;
  const SplitSettings& settings_;
  Provenance none_;
  const Provenance& ancestor_;
  DataIdentity data_;
  Holdout result_;
};

}  // namespace

DataIdentity identity_of(const Dataset& dataset) {
  DataIdentity identity = dataset.identify();
  add_sequence_parts(identity);
  if (identity.is_synthetic) identity.fingerprint = "synthetic";
  if (identity.subject.empty()) identity.subject = identity.fingerprint;
  return identity;
}

std::string stream_fingerprint(const DataIdentity& identity) {
  return cat(identity.subject, '/', identity.fingerprint);
}

Holdout hold_out(const DatasetPtr& dataset, const SplitRequest& request) {
  return DataSplitter(dataset, request).split();
}

}  // namespace trainctl
