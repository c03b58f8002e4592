#include "data/published/glue.h"

#include "data/class_order.h"
#include "data/table/table_text.h"
#include "data/text/synthetic_text.h"
#include "data/text/text_info.h"
#include "remote/confinement.h"
#include "text/corpus/corpus.h"

namespace trainctl {
namespace {

std::vector<std::string> text_columns(GlueTask task) {
  switch (task) {
    case GlueTask::cola:
    case GlueTask::sst2: return {"sentence"};
    case GlueTask::mnli: return {"premise", "hypothesis"};
    case GlueTask::qnli: return {"question", "sentence"};
    case GlueTask::qqp: return {"question1", "question2"};
    default: return {"sentence1", "sentence2"};
  }
}

/// What the ids stand for, as the Hub's data set names them.
std::vector<std::string> label_names(GlueTask task) {
  switch (task) {
    case GlueTask::cola: return {"unacceptable", "acceptable"};
    case GlueTask::sst2: return {"negative", "positive"};
    case GlueTask::mrpc: return {"not_equivalent", "equivalent"};
    case GlueTask::qqp: return {"not_duplicate", "duplicate"};
    case GlueTask::mnli: return {"entailment", "neutral", "contradiction"};
    default: return {"entailment", "not_entailment"};
  }
}

/// The files' ids, in the order of the model's outputs.
std::vector<std::string> class_ids(GlueTask task, const Opening& opening) {
  const std::vector<std::string> names = label_names(task);
  std::vector<std::string> ids;
  while (ids.size() < names.size()) ids.push_back(cat(ids.size()));
  if (const DataInfo* fitted = opening.fitted_for(DataKind::text);
      fitted != nullptr && !fitted->target.has_tokens() && !opening.refits_targets) {
    return std::ranges::is_permutation(ids, fitted->target.names) ? fitted->target.names : ids;
  }
  if (are_placeholders(opening.needs.head_classes)) return ids;
  std::vector<std::string> ordered = classes_for_model(names, opening.needs);
  if (ordered.size() != names.size()) return ids;
  for (std::string& name : ordered) name = cat(std::ranges::find(names, name) - names.begin());
  return ordered;
}

/// The scores of stsb are learnt as they are.
void describe_labels(GlueTask task, const Opening& opening, DataInfo& info) {
  info.text.columns = info.columns = text_columns(task);
  info.columns.emplace_back("label");
  info.target.columns = {"label"};
  if (task == GlueTask::stsb) {
    info.target.kind = TargetKind::values;
    info.target.shape = {1};
    return;
  }
  info.target.names = class_ids(task, opening);
  info.target.num_classes = std::ssize(info.target.names);
}

/// The split's file, in the task's folder or else in `datadir` itself. GLUE's own archives call validation `dev`.
fs::path file_in_folder(const fs::path& datadir, const std::string& task, const std::string& split) {
  std::vector<fs::path> found;
  std::vector<fs::path> loose;
  for (const fs::path& file : list_text_files(datadir)) {
    const std::string name = lower(file.filename().native());
    const std::string stem = name.substr(0, name.find_first_of(".-"));
    if (!is_named_like_records(file) || (stem != split && stem != replace_all(split, "validation", "dev"))) continue;
    if (replace_all(lower(file.parent_path().filename().native()), "-", "") == task) {
      found.push_back(file);
    } else if (file.lexically_relative(datadir) == file.filename()) {
      loose.push_back(file);
    }
  }
  if (found.empty()) found = loose;
  if (found.size() == 1) return found[0];
  if (found.empty()) {
    throw Error(ExitCode::bad_data, datadir, ": has no file like ", task, '/', split,
                ".parquet, .jsonl or .tsv; check datadir and split");
  }
  throw Error(ExitCode::bad_data, datadir, ": has both ", found[0], " and ", found[1], "; keep the split in one file");
}

}  // namespace

void GlueData::describe(Fields& f) {
  f.required("task", task, "Which task.");
  f("max_seq_length", max_seq_length, "Longer samples lose their end.", {.min = 1, .max = 1e8});
  f("num_workers", num_workers, "No effect: text is tokenised as batches are made.");
  f("max_network_retries", max_network_retries, "How often to try again when the Hub is busy or a download breaks off.",
    {.min = 0, .max = 1000});
  f("datadir", datadir, "A folder of the files, to read in place of the Hub's nyu-mll/glue.");
  SplitText::describe(f);
  synthetic.describe(f);
}

void GlueData::resolve(Checker& check) {
  SplitText::resolve(check);
  synthetic.resolve(check, false);
  if (split && split->starts_with("test")) {
    check.fail("split", "GLUE's test splits have no labels; use validation, and `trainctl predict` for the test files");
  }
}

DatasetPtr GlueData::open(const Opening& opening) const {
  DataInfo info = text_info({.targets = TargetKind::classes,
                             .length = max_seq_length,
                             .tokenizer = tokenizer_name,
                             .is_synthetic = synthetic.is_used},
                            opening);
  describe_labels(task, opening, info);
  const bool pads_to_longest = opening.needs.pads_to_longest();
  if (synthetic.is_used) {
    return make_synthetic_text(info, {"glue", pads_to_longest}, synthetic.unique_samples, synthetic.unique_samples,
                               split.value());
  }

  const std::string name = Codec<GlueTask>::write(task).text;
  const std::string part = task == GlueTask::mnli && split == "validation" ? "validation_matched" : split.value();
  const fs::path file =
      opening.datadir
          ? file_in_folder(*opening.datadir, name, part)
          : hub_dataset_file("nyu-mll/glue", cat(name, '/', part, "-00000-of-00001.parquet"), max_network_retries);
  try {
    const TableData table;
    return read_labelled_text(*table.open_file(file, &info), table, {.fitted = &info, .fits_target = false},
                              pads_to_longest);
  } catch (const BadKey& error) {
    throw Error(ExitCode::bad_data, error.cause());
  }
}

}  // namespace trainctl
