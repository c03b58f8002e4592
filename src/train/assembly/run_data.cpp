#include "train/assembly/run_data.h"

#include <algorithm>

#include "base/log.h"
#include "data/split/unseen.h"
#include "data/text/text_info.h"
#include "distributed/launch/config.h"
#include "io/files/digest.h"
#include "text/tokenizer/tokenizer_sources.h"
#include "train/assembly/teacher_source.h"
#include "train/run/lineage.h"
#include "train/run/rank_sync.h"

namespace trainctl {
namespace {

std::optional<fs::path> datadir_of(const Recipe& recipe, const DatasetHparams& dataset) {
  return recipe->datadir ? recipe->datadir : dataset.own_datadir();
}

DatasetPtr open(const Recipe& recipe, const std::string& path, const Choice<DatasetHparams>& dataset, Opening opening) {
  opening.datadir = datadir_of(recipe, *dataset);
  if (opening.datadir && !dataset->reads_files()) {
    log::info("datadir is not used by ", dataset.key(), ", which reads no files here");
  }
  // One rank of each node goes first, in case there is something to download.
  const bool takes_turns = dataset->is_published() && dataset->reads_files();
  if (takes_turns && !dist::is_data_rank0()) dist::barrier();
  DatasetPtr opened = recipe.within(dotted(path, dataset.key()), [&] { return dataset->open(opening); });
  if (takes_turns && dist::is_data_rank0()) dist::barrier();
  return opened;
}

/// Pretrained embeddings mean nothing under other ids.
void check_tokenizer(const Recipe& recipe, const DataInfo& data, const ModelNeeds& needs, bool has_checkpoint) {
  const std::string& used = data.text.tokenizer_name;
  if (used.empty() || needs.tokenizer.empty() || used == synthetic_tokenizer_name ||
      fs::path(used).filename() == fs::path(needs.tokenizer).filename()) {
    return;
  }
  if (recipe->model->brings_weights() && !has_checkpoint && has_other_ids(*data.text.tokenizer, needs.tokenizer)) {
    throw recipe.error_at("train_dataset", cat("its tokenizer, ", used,
                                               ", gives other ids than the pretrained model's; leave it out, or "
                                               "if that is meant, name it in the model's tokenizer_name too"));
  }
  log::warning("the tokenizer ", used, ", which the data or the checkpoint brings, is used in place of the model's, ",
               needs.tokenizer);
}

/// Of two that are equally common, the second.
std::int64_t rarer_class(const Dataset& data) {
  if (data.is_sequential()) return 1;
  std::int64_t ones = 0;
  for (std::int64_t index = 0; index < data.size(); ++index) ones += data.label(index) == 1 ? 1 : 0;
  return 2 * ones > data.size() ? 0 : 1;
}

/// The same for the same samples in any order.
std::string unordered_fingerprint(const DataIdentity& identity) {
  if (identity.keys.empty() || !identity.starts.empty() || identity.targets.empty()) return identity.fingerprint;
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < identity.keys.size(); ++i) sum += hash_with(identity.keys[i].inputs, identity.targets[i]);
  return hex(sum);
}

class DataOpener {
 public:
  DataOpener(const Recipe& recipe, const Inheritance& from, bool is_training)
      : recipe_(recipe), from_(from), is_training_(is_training) {
    const Assets stored = from.is_resumed ? from.checkpoint->assets() : Assets();
    if (from.checkpoint != nullptr) trained_on_ = from.checkpoint->trained_on();
    opening_ = {.fitted = from.checkpoint != nullptr ? &trained_on_ : nullptr,
                .refits_targets = !from.is_resumed && !recipe->load.ignore_keys.empty(),
                .needs = needs_of_model(recipe, from.is_resumed ? &stored : nullptr),
                .split = recipe->split()};
    // Targets that go by name are found by the new model's names, and a run without any has none to pass on.
    const TargetInfo& before = trained_on_.target;
    const bool changes_targets = opening_.needs.takes_named_targets ? !before.is_named() || before.parts.empty()
                                                                    : before.is_named() && before.parts.size() < 2;
    if (from.checkpoint != nullptr && !from.is_resumed && changes_targets) opening_.refits_targets = true;
  }

  RunData open_all() {
    DatasetPtr whole = is_training_ || opening_.split.holds_out()
                           ? open(recipe_, "train_dataset", recipe_->train_dataset, opening_)
                           : nullptr;
    std::optional<Provenance> ancestor;
    if (from_.checkpoint != nullptr) ancestor = lineage_of(*from_.checkpoint, from_.name, recipe_, whole, opening_);
    if (is_training_ && recipe_->objective && !recipe_->objective->teacher_source().empty()) {
      whole = open_teacher(whole).data();
      if (!from_.is_resumed) data_.teacher->add_lineage(ancestor);
    }
    data_.info = trained_on_;
    if (whole) {
      split(whole, ancestor ? &*ancestor : nullptr);
    } else {
      data_.provenance = ancestor.value_or(Provenance());
    }
    record().positive_class = positive_class(whole, ancestor ? ancestor->record.positive_class : std::nullopt);

    if (recipe_->val_dataset) add({.path = "val_dataset", .label = "eval"}, "val_dataset", recipe_->val_dataset);
    for (const auto& entry : recipe_->evaluators.entries) {
      const auto& settings = static_cast<const EvaluatorHparams&>(*entry.hparams);
      const std::string path = "evaluators." + entry.name;
      add({.path = path, .label = settings.label, .metric_names = settings.metric_names}, path + ".eval_dataset",
          settings.eval_dataset);
    }
    data_.stamp = xxh3(join(fingerprints_, "\n"));
    if (!subjects_.empty()) data_.subject = xxh3(join(subjects_, "\n"));
    if (!scored_.empty() && recipe_->evaluates_while_training()) {
      record().evaluation = xxh3(cat(join(scored_, "\n"), '\n', record().positive_class.value_or(1)));
    } else if (from_.is_resumed && ancestor) {
      record().evaluation = ancestor->record.evaluation;
    }
    return std::move(data_);
  }

 private:
  DataRecord& record() { return data_.provenance.record; }

  const TeacherSource& open_teacher(const DatasetPtr& student) {
    Opening opening = opening_;
    opening.datadir = datadir_of(recipe_, *recipe_->train_dataset);
    data_.teacher = recipe_.within(dotted("objective", recipe_->objective.key()),
                                   [&] { return std::make_shared<TeacherSource>(recipe_, student, opening); });
    return *data_.teacher;
  }

  void split(const DatasetPtr& whole, const Provenance* ancestor) {
    check_tokenizer(recipe_, whole->info(), opening_.needs, from_.checkpoint != nullptr);
    Holdout parts = recipe_.within("", [&] {
      return hold_out(whole, {opening_.split, recipe_->seed.value_or(0), recipe_->train_dataset.key(), ancestor});
    });
    data_.provenance = std::move(parts.provenance);
    data_.change = parts.change;
    data_.subject = xxh3(parts.subject);
    fingerprints_.push_back(record().fingerprint);
    require_same_data(*parts.kept, cat(record().fingerprint, parts.held_out_fingerprint), "train_dataset");
    if (is_training_) {
      data_.training = parts.kept;
      data_.info = parts.kept->info();
      data_.info.samples = parts.kept->size();
    } else if (!parts.change.empty()) {
      log::info("train_dataset has changed since the run: ", parts.change, "; none that was trained on is scored");
    }
    if (!parts.held_out) return;
    data_.evaluation.push_back({opening_.split.key(), "eval", parts.held_out});
    note_scored(data_.evaluation.back(), parts.held_out_fingerprint, record().fingerprint);
  }

  std::optional<std::int64_t> positive_class(const DatasetPtr& whole, std::optional<std::int64_t> inherited) const {
    const DataInfo& info = data_.info;
    const bool has_two = info.target.num_classes == 2 && !info.target.is_for_each_token() && !info.target.is_dense();
    if (const auto& name = recipe_->positive_class) {
      if (!has_two) {
        throw recipe_.error_at("positive_class", info.target.is_named()
                                                     ? "the targets go by name; move this key to a head of multi_head"
                                                     : "the data does not have two classes; remove this key");
      }
      for (const std::int64_t label : {0, 1}) {
        if (info.target.name_of(label) == *name) return label;
      }
      throw recipe_.error_at("positive_class", cat(in_quotes(*name), " is not a class; choose from ",
                                                   info.target.name_of(0), ", ", info.target.name_of(1)));
    }
    if (!has_two) return std::nullopt;
    if (from_.is_resumed) return inherited.value_or(1);  // Format 1 scored the second class.
    return inherited && data_.change.empty() && !opening_.refits_targets ? *inherited : rarer_class(*whole);
  }

  /// Whether it may be training data of a checkpoint of format 1, whose samples can no longer be told.
  bool cannot_be_checked(const std::string& path, const Choice<DatasetHparams>& settings) const {
    const auto is_unknown = [&](const TrainedStream& one) {
      return one.kind == settings.key() && one.fingerprint.empty();
    };
    const bool is_runs_own = recipe_.origin_of(cat(path, '.', settings.key(), ".path")).source == from_.name;
    return settings->held_out && !settings->is_published() && !is_runs_own &&
           std::ranges::any_of(data_.provenance.record.streams, is_unknown);
  }

  Opening evaluation_opening() const {
    Opening opening{
        .fitted = &data_.info, .needs = opening_.needs, .split = {.group = data_.provenance.record.split.group}};
    opening.needs.tokenizer.clear();  // The training data has settled it.
    return opening;
  }

  void add(EvaluationSet set, const std::string& path, const Choice<DatasetHparams>& settings) {
    set.dataset = open(recipe_, path, settings, evaluation_opening());
    if (set.dataset->info().target.is_weighted) {
      throw recipe_.error_at(cat(path, '.', settings.key(), ".weight"),
                             "weighs the loss of training, and no metric; remove it here");
    }
    if (cannot_be_checked(path, settings)) {
      if (!is_training_) set.label = set.label == "eval" ? "unsure" : set.label + "_unsure";
      log::warning(path,
                   ": may hold samples that were trained on; the checkpoint is of format 1, and its training data is "
                   "changed or gone",
                   is_training_ ? "" : ", so it is scored as metrics/" + set.label);
    }
    set.settings = &*settings;
    DataIdentity identity = identity_of(*set.dataset);
    require_same_data(*set.dataset, identity.fingerprint, set.path);
    fingerprints_.push_back(identity.fingerprint);
    subjects_.push_back(identity.subject);
    const std::string unordered = unordered_fingerprint(identity);

    const auto* published = dynamic_cast<const PublishedData*>(&*settings);
    const bool is_exempt =
        !settings->held_out || identity.is_synthetic || (published != nullptr && published->is_train == true);
    const Separation parts =
        is_exempt ? Separation{set.dataset} : separate_trained(set.dataset, std::move(identity), data_.provenance);
    // Published test sets have a few copies of training samples, and their published scores include those.
    constexpr double published_overlap = 0.05;
    if ((!parts.trained && !parts.unsure) ||
        (settings->is_published() && !parts.unsure && parts.trained_share <= published_overlap)) {
      data_.evaluation.push_back(set);
    } else {
      add_parts(set, path, parts);
    }
    note_scored(data_.evaluation.back(), unordered, fingerprints_.back());
  }

  void add_parts(EvaluationSet set, const std::string& path, const Separation& parts) {
    if (is_training_ && !parts.unseen) {
      std::string cause = "its samples are training data, so its scores would be too good; use";
      if (parts.unsure) {
        const std::int64_t copies = parts.trained ? parts.trained->size() : 0;
        cause = cat(with_commas(copies), " of its samples are training data, and the other ",
                    with_commas(parts.unsure->size()),
                    " may be changed ones or of a group that was trained on, so its scores may be too good; ",
                    copies > 0 ? "remove the copies, use" : "use");
      }
      throw recipe_.error_at(
          set.path, cat(cause, " other data or val_fraction, or score it anyway with ", path, ".held_out=false"));
    }
    const std::string whole = counted(set.dataset->size(), "sample");
    const std::string prefix = set.label == "eval" ? "" : set.label + '_';
    set.dataset = parts.unseen;
    if (parts.unseen) data_.evaluation.push_back(set);
    for (const auto& [part, label, cause] :
         {std::tuple(parts.trained, "trained", "are training data"),
          {parts.unsure, "unsure", "may be training data that was changed, or are of a group that was trained on"}}) {
      if (!part) continue;
      log::warning(set.path, ": ", with_commas(part->size()), " of its ", whole, ' ', cause, ", so those are ",
                   is_training_ ? "not scored" : cat("scored as metrics/", prefix, label));
      if (!is_training_) data_.evaluation.push_back({set.path, prefix + label, part, set.settings, set.metric_names});
    }
  }

  /// The order of the samples counts only if some are left out by their place.
  void note_scored(const EvaluationSet& set, const std::string& unordered, const std::string& ordered) {
    const std::int64_t size = set.dataset->size();
    const std::int64_t batch_size = recipe_->eval_batch_size.value_or(recipe_->train_batch_size);
    std::int64_t scored =
        set.settings != nullptr && set.settings->drop_last == true ? size - (size % batch_size) : size;
    if (const auto batches = recipe_->eval_subset_num_batches; batches && *batches <= scored / batch_size) {
      scored = *batches * batch_size;
    }
    // Scores of a search hold for one corpus.
    if (const DatasetPtr corpus = set.dataset->corpus()) scored_.push_back(unordered_fingerprint(corpus->identify()));
    scored_.push_back(cat(set.label, ' ', scored, ' ', unordered, ' ', scored < size ? ordered : ""));
  }

  const Recipe& recipe_;
  const Inheritance& from_;
  bool is_training_;
  DataInfo trained_on_;
  Opening opening_;
  RunData data_;
  std::vector<std::string> fingerprints_;
  std::vector<std::string> subjects_;
  std::vector<std::string> scored_;
};

}  // namespace

std::optional<std::string> RunData::positive_class_of(const Numbers& metrics) const {
  const auto is_for_one_class = [](const auto& metric) {
    return metric.first.ends_with("/F1") || metric.first.ends_with("/AveragePrecision");
  };
  const std::optional<std::int64_t> label = provenance.record.positive_class;
  if (!label || std::ranges::none_of(metrics, is_for_one_class)) return std::nullopt;
  return info.target.name_of(*label);
}

bool RunData::voids_scores_of(const Checkpoint& checkpoint) const {
  if (provenance.record.evaluation.empty()) return false;
  if (checkpoint.data_record) return checkpoint.data_record->evaluation != provenance.record.evaluation;
  // Format 1 knows only how many samples were scored, which a subset may have made fewer.
  return !change.empty() || std::ranges::any_of(evaluation, [&](const EvaluationSet& set) {
    return checkpoint.number("metrics", metric_key(set.label, "samples")) > static_cast<double>(set.dataset->size());
  });
}

ModelNeeds needs_of_model(const Recipe& recipe, const Assets* stored) {
  ModelNeeds needs = recipe.within(dotted("model", recipe->model.key()), [&] { return recipe->model->needs(stored); });
  recipe->objective_choice().adjust(needs);
  for (const AlgorithmHparams* algorithm : recipe->algorithms.all()) algorithm->adjust(needs);
  needs.has_fixed_shapes = !recipe->precision.policy().use_dynamic_shapes;
  if (stored != nullptr) needs.tokenizer.clear();  // It is among the assets, and a name would only lead to the Hub.
  return needs;
}

RunData open_run_data(const Recipe& recipe, const Inheritance& from) {
  return DataOpener(recipe, from, true).open_all();
}

RunData open_evaluation_data(const Recipe& recipe, const Checkpoint& checkpoint, const std::string& name) {
  const Inheritance from{&checkpoint, name, true};
  return DataOpener(recipe, from, false).open_all();
}

}  // namespace trainctl
