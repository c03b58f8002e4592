#include "objectives/label_sets.h"

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "base/log.h"
#include "data/class_order.h"
#include "objectives/label_cells.h"

namespace trainctl {
namespace {

constexpr std::string_view key_separator = "\x1f";

std::optional<bool> truth_of(const std::string& item) {
  const std::string word = CellRules::category({item});
  if (is_among(word, {"1", "true", "yes"})) return true;
  if (is_among(word, {"0", "false", "no"})) return false;
  return std::nullopt;
}

/// What the training file's items are like.
struct LabelSurvey {
  std::map<std::string, std::int64_t> spellings;
  std::set<std::vector<std::string>> combinations;
  std::set<std::size_t> lengths;
  bool has_repeats = false;      ///< Within a row.
  bool has_only_numbers = true;  ///< In whole cells, such as 3,5.

  bool has_item(const auto& is_it) const {
    return std::ranges::any_of(spellings, [&](const auto& entry) { return is_it(entry.first); });
  }
  bool has_only_flags() const {
    return !has_item([](const std::string& item) { return !item.empty() && !truth_of(item); });
  }
  /// Whether each item says if the label of its place is present.
  bool is_multi_hot() const { return lengths.size() == 1 && *lengths.begin() > 1 && has_only_flags(); }

  bool looks_like_sets(LabelCells::Layout layout) const {
    if (layout == LabelCells::Layout::columns) return has_only_flags();
    if (layout == LabelCells::Layout::text && has_only_numbers) return false;
    if (is_multi_hot()) return true;
    const bool has_fractions = has_item([](const std::string& item) {
      const double number = read_number(item).with_point;
      return !std::isnan(number) && number != std::floor(number);
    });
    if (has_repeats || has_fractions) return false;
    // Classes such as "Paris, France" have more parts than there are classes.
    const bool has_several = !lengths.empty() && *lengths.rbegin() > 1;
    return layout == LabelCells::Layout::list || (has_several && spellings.size() < combinations.size());
  }
};

LabelSurvey survey_labels(const LabelCells& cells, const TargetRequest& request) {
  LabelSurvey survey;
  for (RowSource& rows = request.rows; rows.next();) {
    const std::optional<std::vector<std::string>> items = cells.items(rows);
    if (!items) continue;
    for (const std::string& item : *items) ++survey.spellings[item];
    survey.lengths.insert(items->size());
    if (items->empty()) continue;
    if (request.may_guess) survey.combinations.insert(*items);
    if (std::set(items->begin(), items->end()).size() < items->size()) survey.has_repeats = true;
    if (!CellRules::number(rows.cells()[cells.columns()[0]]).is_number()) survey.has_only_numbers = false;
  }
  request.rows.rewind();
  return survey;
}

class LabelSetReader final : public TargetReader {
 public:
  LabelSetReader(LabelCells cells, const LabelSurvey& survey, const TargetRequest& request, std::string_view objective)
      : cells_(std::move(cells)), file_(request.rows.path()) {
    if (request.fitted != nullptr) {
      target_ = *request.fitted;
    } else {
      target_ = {.kind = TargetKind::values, .columns = request.columns, .objective = std::string(objective)};
      infer_notation(survey, request.case_sensitive.value_or(false));
    }
    spelling_.keeps_case = has_note("case_sensitive");
    has_flags_ = cells_.layout() == LabelCells::Layout::columns || has_note("multi_hot");
    if (request.fitted == nullptr) target_.names = has_flags_ ? flag_names(survey) : label_names(survey, request);
    flag_count_ = target_.names.size();
  }

  std::vector<std::size_t> columns() const override { return cells_.columns(); }

  std::optional<std::string> key_of(const RowSource& row) const override {
    std::optional<std::vector<std::string>> labels = cells_.items(row);
    if (labels && has_flags_) labels = flagged_labels(*labels, row);
    if (!labels) return std::nullopt;
    std::set<std::string> keys;
    for (const std::string& label : *labels) keys.insert(key_of_label(label));
    return join(std::vector(keys.begin(), keys.end()), key_separator);
  }

  TargetInfo fit(const ModelNeeds& needs) const override {
    if (target_.names.empty()) {
      throw Error(ExitCode::bad_data, file_, ": no row has a label in ", few_of(target_.columns), "; check `target`");
    }
    TargetInfo target = target_;
    if (needs.head_classes.size() > 1) target.names = classes_for_model(target.names, needs);
    target.shape = {std::ssize(target.names)};
    if (!has_been_fitted_) {
      log::info(file_, ": multi-label classification of ", few_of(target.columns), ", ",
                counted(std::ssize(target.names), "label"), ": ", few_of(target.names, 12));
    }
    has_been_fitted_ = true;
    return target;
  }

  Encoder encoder(const TargetInfo& target) const override {
    std::unordered_map<std::string, std::int64_t> outputs;
    for (const std::string& name : target.names) outputs.emplace(key_of_label(name), std::ssize(outputs));
    return [outputs, names = target.names](std::span<const std::string_view> keys) {
      Tensor targets = at::zeros({std::ssize(keys), std::ssize(names)});
      auto rows = targets.accessor<float, 2>();
      for (std::size_t row = 0; row < keys.size(); ++row) {
        if (keys[row].empty()) continue;
        for (const std::string& label : split(keys[row], key_separator)) {
          const auto output = outputs.find(label);
          if (output == outputs.end()) {
            throw BadValue(in_quotes(label), " is none of the model's labels (", few_of(names),
                           "); correct it, or train a new head with load_ignore_keys");
          }
          rows[static_cast<std::int64_t>(row)][output->second] = 1;
        }
      }
      return targets;
    };
  }

 private:
  bool has_note(const char* name) const { return target_.notation.contains(name); }
  std::string key_of_label(const std::string& label) const { return CellRules::category({label}, spelling_); }

  void infer_notation(const LabelSurvey& survey, bool is_case_sensitive) {
    const bool has_columns = cells_.layout() == LabelCells::Layout::columns;
    if (!cells_.delimiter().empty()) target_.notation["delimiter"] = cells_.delimiter();
    if (!has_columns && survey.is_multi_hot()) target_.notation["multi_hot"] = "true";
    // Two columns stay two labels, however alike their names are.
    if (is_case_sensitive || has_columns) target_.notation["case_sensitive"] = "true";
    // Where no cell says no, the blanks do.
    if (has_columns && !survey.has_item([](const std::string& item) { return truth_of(item) == false; })) {
      target_.notation["blank_is_absent"] = "true";
    }
  }

  std::vector<std::string> flag_names(const LabelSurvey& survey) const {
    if (cells_.layout() == LabelCells::Layout::columns) return cells_.names();
    std::vector<std::string> names;
    while (names.size() < *survey.lengths.begin()) names.push_back(cat(names.size()));
    return names;
  }

  /// Each in its commonest spelling.
  std::vector<std::string> label_names(const LabelSurvey& survey, const TargetRequest& request) const {
    std::map<std::string, std::string> by_key;
    bool has_warned = request.case_sensitive.has_value();
    for (const auto& [spelling, count] : survey.spellings) {
      std::string& name = by_key.try_emplace(key_of_label(spelling), spelling).first->second;
      if (name != spelling && !has_warned) {
        log::warning(file_, ": spellings like ", in_quotes(name), " and ", in_quotes(spelling),
                     " are taken for one label; case_sensitive: true keeps them apart");
        has_warned = true;
      }
      if (count > survey.spellings.at(name)) name = spelling;
    }
    std::vector<std::string> names;
    names.reserve(by_key.size());
    for (const auto& [key, name] : by_key) names.push_back(name);
    std::ranges::sort(names, comes_before);
    return names;
  }

  /// Nothing if it is not known of one label whether it is present.
  std::optional<std::vector<std::string>> flagged_labels(const std::vector<std::string>& flags,
                                                         const RowSource& row) const {
    const bool has_columns = cells_.layout() == LabelCells::Layout::columns;
    if (!has_columns && flags.size() != flag_count_) {
      throw Error(ExitCode::bad_data, row.place(), ": has ", flags.size(), " flags, but the model has ", flag_count_,
                  " labels; write a 0 or a 1 for each");
    }
    std::vector<std::string> labels;
    for (std::size_t i = 0; i < flags.size(); ++i) {
      const std::string name = has_columns ? cells_.names()[i] : cat(i);
      if (flags[i].empty() && !has_note("blank_is_absent")) return std::nullopt;
      const std::optional<bool> is_present = flags[i].empty() ? false : truth_of(flags[i]);
      if (!is_present) {
        throw Error(ExitCode::bad_data, row.place(), ": label ", name, ": ", in_quotes(flags[i]),
                    " is neither 0 nor 1; correct it, or leave the column out of `target`");
      }
      if (*is_present) labels.push_back(name);
    }
    return labels;
  }

  LabelCells cells_;
  fs::path file_;
  TargetInfo target_;
  Notation spelling_;
  bool has_flags_ = false;
  std::size_t flag_count_ = 0;
  mutable bool has_been_fitted_ = false;  ///< A split fits the targets again.
};

}  // namespace

std::shared_ptr<const TargetReader> label_set_reader(const TargetRequest& request, std::string_view objective,
                                                     const std::optional<std::string>& delimiter) {
  const bool is_one_column = request.columns.size() == 1 && request.rows.find_column(request.columns[0]) &&
                             !request.rows.find_column(request.columns[0] + ".0");
  if (is_one_column && !request.is_named && !request.may_guess) return nullptr;
  const LabelCells cells(request, delimiter);
  const LabelSurvey survey = request.fitted == nullptr ? survey_labels(cells, request) : LabelSurvey();
  if (!request.is_named && !survey.looks_like_sets(cells.layout())) return nullptr;
  return std::make_shared<LabelSetReader>(cells, survey, request, objective);
}

}  // namespace trainctl
