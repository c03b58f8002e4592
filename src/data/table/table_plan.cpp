#include "data/table/table_plan.h"

#include <algorithm>

#include "base/log.h"
#include "base/machine.h"
#include "data/table/column_names.h"
#include "data/table/column_types.h"
#include "data/table/fitted_inputs.h"
#include "data/table/named_columns.h"
#include "data/table/spellings.h"
#include "data/table/table_notation.h"
#include "data/table/target_columns.h"
#include "data/table/total_rows.h"

namespace trainctl {

namespace {

class Planner {
 public:
  Planner(RowSource& rows, const TableData& settings, const TableUse& use)
      : rows_(rows),
        settings_(settings),
        use_(use),
        plan_{.rules = CellRules(settings.missing),
              .blanks = use.has_target ? settings.blanks : Blanks::fill,
              .columns = rows.columns(),
              .pads_rows = settings.pad_rows || (use.has_target && is_of_format_1(use.fitted)),
              .is_for_prediction = !use.has_target} {}

  TablePlan plan() {
    find_named_columns();
    if (use_.fitted != nullptr) {
      find_fitted_inputs(rows_, *use_.fitted, plan_);
      refuse_other_types();
    }
    for (const std::size_t index : target_indices()) refuse_target_among_inputs(column_at(index, ColumnType::ignore));
    survey();
    require_target_values();
    if (use_.fitted == nullptr) choose_inputs();
    if (!plan_.texts.empty() && use_.fits_target) find_id();
    if (targets_) targets_->resolve(surveys_);
    plan_.guesses_spellings = use_.fits_target && !settings_.case_sensitive;
    if (plan_.weight) plan_.weight->notation.unit = unit_of(surveys_[plan_.weight->index]);
    if (plan_.group) plan_.group->notation.words = words_in(plan_.group->index);
    if (!use_.split.time.empty()) plan_.time = time_column();
    resolve_notation(plan_, surveys_, settings_, use_, rows_);
    if (use_.fitted == nullptr && settings_.calendar) add_date_parts();
    require_room();
    if (use_.fits_target) find_ways_to_split();
    return std::move(plan_);
  }

 private:
  TableColumn column_at(std::size_t index, ColumnType type) const {
    return {.name = rows_.columns()[index], .index = index, .type = type};
  }
  std::vector<std::size_t> target_indices() const {
    return targets_ ? targets_->indices() : std::vector<std::size_t>();
  }
  bool is_target(std::size_t index) const { return targets_ && std::ranges::count(targets_->indices(), index) > 0; }
  bool is_weight(std::size_t index) const { return plan_.weight && plan_.weight->index == index; }

  void find_named_columns() {
    const DataInfo* fitted = use_.fitted;
    if (use_.has_target && use_.has_target_column) targets_.emplace(rows_, settings_, use_, plan_);
    if (settings_.weight) {
      plan_.weight = column_at(column_named(rows_, *settings_.weight, "weight"), ColumnType::number);
    }
    if (settings_.id) plan_.id = column_named(rows_, *settings_.id, "id");
    if (fitted != nullptr && !plan_.id && !fitted->id.empty()) plan_.id = rows_.find_column(fitted->id);
    for (const Node& type : settings_.types.children) {
      if (fitted != nullptr && Codec<ColumnType>::read(type) == ColumnType::ignore && !rows_.find_column(type.key)) {
        continue;
      }
      const std::size_t index = column_named(rows_, type.key, "types." + type.key);
      if (is_target(index)) throw BadKey("types." + type.key, "is the target; set `task` to say what it holds");
      if (is_weight(index)) throw BadKey("types." + type.key, "is the weight, which is no input; remove it");
      given_types_[index] = Codec<ColumnType>::read(type);
    }
    if (!use_.split.group.empty() && (use_.split.holds_out() || rows_.find_column(use_.split.group))) {
      plan_.group = column_at(column_named(rows_, use_.split.group, "val_group"), ColumnType::category);
    }
  }

  void refuse_target_among_inputs(const TableColumn& target) const {
    const auto is_same = [&](const TableColumn& column) { return column.index == target.index; };
    if (std::ranges::any_of(plan_.inputs, is_same) || std::ranges::any_of(plan_.texts, is_same)) {
      throw BadKey(
          "target", target.name,
          " is one of the model's inputs, so it would only be copied; choose another column, or train a new model");
    }
    for (const std::size_t other : rows_.namesakes(target.index)) {
      if (!use_.fits_target || given_types_.contains(other)) continue;
      throw BadKey("target", rows_.path(), " has more than one column ", target.name,
                   "; give them names with `columns`, or set types: {", rows_.columns()[other], ": ignore}");
    }
  }

  void refuse_other_types() const {
    std::vector types(rows_.columns().size(), ColumnType::ignore);
    for (const TableColumn& input : plan_.inputs) {
      if (!input.part && input.index != TableColumn::absent) types[input.index] = input.type;
    }
    for (const auto& [index, type] : given_types_) {
      if (type == types[index]) continue;
      throw BadKey("types", rows_.columns()[index], " has another type in the model's training data; leave it out");
    }
  }

  /// Which rows count shows only once all are seen, so it may take a second pass.
  void survey() {
    if (!targets_) {
      surveys_ = survey_table(rows_, plan_.rules, {});
      return;
    }
    SurveyScope scope;
    if (!plan_.has_named_targets && !plan_.targets[0].reader) {
      scope = {.target = plan_.targets[0].index, .target_notation = plan_.targets[0].notation};
    }
    TotalRows totals;
    const bool drops_totals = settings_.drop_totals && !is_of_format_1(use_.fitted);
    surveys_ = survey_table(rows_, plan_.rules, scope, drops_totals ? &totals : nullptr);
    const TotalRows::Found found = totals.found();
    plan_.skipped_rows = found.rows;
    if (!found.rows.empty()) {
      log::warning(found.first_place, ": leaving out ", counted(std::ssize(found.rows), "row"),
                   " of totals, starting here; drop_totals: false keeps them");
      scope.skipped_rows = found.rows;
      surveys_ = survey_table(rows_, plan_.rules, scope);
    }
    for (TableColumn& target : plan_.targets) {
      if (target.reader || !use_.fits_target) continue;
      target.notation.words = words_in(target.index);
      if (target.notation.words.empty()) continue;
      log::info(rows_.path(), ": column ", target.name, ": ", target.notation.words[0],
                " is taken for a class, like its other codes; missing: [NA] makes it a blank");
      if (scope.target) surveys_ = survey_table(rows_, plan_.rules, {target.index, target.notation, found.rows});
    }
  }

  void require_target_values() const {
    for (const TableColumn& target : plan_.targets) {
      if (target.reader || surveys_[target.index].tracked > 0) continue;
      throw Error(ExitCode::bad_data, rows_.path(), ": has no row with a value of ", target.name,
                  "; check the file and `target`");
    }
  }

  std::vector<std::string> words_in(std::size_t index) const {
    return settings_.missing == TableData::usual_missing() ? words_like_na(surveys_[index])
                                                           : std::vector<std::string>();
  }

  TableColumn time_column() const {
    const std::size_t index = column_named(rows_, use_.split.time, "val_time");
    const ColumnSurvey& column = surveys_[index];
    if (column.first_text) {
      throw Error(ExitCode::bad_data, column.first_text->place, ": column ", rows_.columns()[index], ": ",
                  in_quotes(column.first_text->text),
                  " is neither a number nor a date like 2024-01-31, which val_time needs; write it so");
    }
    TableColumn time = column_at(index, column.dates > column.numbers ? ColumnType::date : ColumnType::number);
    time.notation.unit = unit_of(column);
    return time;
  }

  /// Predictions hold only some rows at a time.
  void require_room() const {
    if (!use_.has_target) return;
    const auto rows = static_cast<double>(surveys_[0].rows);
    double bytes =
        rows * static_cast<double>((sizeof(float) * plan_.inputs.size()) + (sizeof(double) * plan_.targets.size()));
    for (const TableColumn& column : plan_.texts) bytes += static_cast<double>(surveys_[column.index].text_bytes);
    require_memory(bytes, cat("the table ", rows_.path()), "use fewer rows, or `tensors`, which need not fit");
  }

  void find_id() {
    for (std::size_t index = 0; index < surveys_.size() && !plan_.id; ++index) {
      if (index != plan_.texts[0].index && surveys_[index].values() > 0 &&
          is_id(rows_.columns()[index], surveys_[index], rows_.omits_first_name())) {
        plan_.id = index;
      }
    }
  }

  void choose_inputs() {
    const NamedColumns named = find_named_inputs(rows_, use_.needs, plan_);
    plan_.input_names = named.order;
    for (std::size_t index = 0; index < surveys_.size(); ++index) {
      const auto wanted = named.by_index.find(index);
      const bool is_named = wanted != named.by_index.end();
      const bool is_spare = is_target(index) || is_weight(index) || index == plan_.id || !named.takes_other_columns();
      if (is_spare && !is_named) continue;
      ColumnType type = ColumnType::ignore;
      if (given_types_.contains(index)) {
        type = given_types_.at(index);
      } else {
        type = is_named ? named_type(index, wanted->second) : input_type(index);
      }
      if (type == ColumnType::ignore && is_named) {
        throw BadKey("types", rows_.columns()[index], " is ignored, but the model takes it by name; remove its line");
      }
      if (type == ColumnType::ignore) continue;
      TableColumn& input = plan_.inputs.emplace_back(column_at(index, type));
      input.is_named = is_named;
      input.takes_infinities = !is_named;
      if (type == ColumnType::number) input.notation.unit = unit_of(surveys_[index]);
      if (const auto dates = type == ColumnType::date ? numbered_dates(surveys_[index]) : std::nullopt) {
        input.notation.unit = dates->unit;
        input.origin = dates->series.least;
      }
      if (type != ColumnType::category) continue;
      input.notation.drops_full_stop = true;
      input.notation.words = words_in(index);
      input.notation.keeps_case = settings_.case_sensitive.value_or(false);
      if (!settings_.case_sensitive) input.notation.spellings = common_spellings(surveys_[index]);
    }
    const auto is_feature = [](const TableColumn& input) { return !input.is_named; };
    if (!named.takes_other_columns() || std::ranges::any_of(plan_.inputs, is_feature)) return;
    throw Error(ExitCode::bad_data, rows_.path(), ": has no column to learn from among ", few_of(rows_.columns(), 12),
                "; check `delimiter`, set `types`, or name a column of text in `text`");
  }

  ColumnType input_type(std::size_t index) {
    const std::string& name = rows_.columns()[index];
    const ColumnSurvey& column = surveys_[index];
    const auto leave_out = [&](std::string_view reason) {
      plan_.left_out.emplace_back(name, reason);
      return ColumnType::ignore;
    };
    if (plan_.group && index == plan_.group->index) return leave_out("held-out groups are new to the model");
    if (column.values() + column.infinities == 0) {
      return name == cat("column_", index + 1) ? ColumnType::ignore : leave_out("it is blank");
    }
    if (is_id(name, column, rows_.omits_first_name())) {
      if (!plan_.id) plan_.id = index;
      return leave_out("it is an id");
    }
    if (settings_.calendar && is_named_like_date(name) && numbered_dates(column)) return ColumnType::date;
    const bool holds_codes =
        rows_.is_categorical(index) || (is_named_like_code(name) && !column.has_fractions && column.dates == 0);
    const ColumnType type =
        holds_codes ? ColumnType::category : content_type(name, column, cat("set types: {", name, ": category}"));
    return type == ColumnType::category && is_free_text(column) ? leave_out("its text hardly ever repeats") : type;
  }

  ColumnType named_type(std::size_t index, const WantedInput& input) const {
    const std::string& name = rows_.columns()[index];
    const ColumnSurvey& column = surveys_[index];
    if ((input.is_integer && !column.has_fractions) || rows_.is_categorical(index)) return ColumnType::category;
    return content_type(name, column, cat("set types: {", name, ": category}"));
  }

  void add_date_parts() {
    for (const TableColumn& date : std::vector(plan_.inputs)) {
      if (date.type != ColumnType::date || date.is_named) continue;
      const ColumnSurvey& column = surveys_[date.index];
      const std::optional<NumberedDates> numbered = numbered_dates(column);
      const SeriesStats& series =
          numbered ? numbered->series : column.series_stats.at(static_cast<std::size_t>(date.date_order()));
      for (const DatePart part : telling_parts(series)) {
        plan_.inputs.push_back({.name = date.name,
                                .index = date.index,
                                .type = ColumnType::category,
                                .part = part,
                                .notation = date.notation});
      }
    }
  }

  void find_ways_to_split() {
    constexpr std::int64_t least_values = 10;
    std::multimap<std::size_t, std::string, std::greater<>> ids;
    for (std::size_t index = 0; index < surveys_.size(); ++index) {
      const std::string& name = rows_.columns()[index];
      const ColumnSurvey& column = surveys_[index];
      const auto distinct = std::ssize(column.counts);
      if (is_target(index) || is_weight(index) || distinct < least_values) continue;
      if (is_named_like_group(name) && distinct < column.tracked && !column.has_fractions && column.dates == 0 &&
          !given_types_.contains(index)) {
        ids.emplace(distinct, name);
      }
      const bool is_time = column.dates == column.rows || (column.numbers == column.rows && is_named_like_time(name));
      const SeriesStats& series = column.series_stats.at(column.need_month_first > 0 ? 1 : 0);
      // A clock that is set back, or a late entry, does not undo the order.
      const bool is_ordered = 100 * std::min(series.rises, series.falls) <= std::max(series.rises, series.falls);
      if (is_time && is_ordered && !plan_.ordering_time) plan_.ordering_time = name;
    }
    for (const auto& [distinct, name] : ids) plan_.repeated_ids.push_back(name);
  }

  RowSource& rows_;
  const TableData& settings_;
  TableUse use_;
  TablePlan plan_;
  std::optional<TargetColumns> targets_;
  std::map<std::size_t, ColumnType> given_types_;
  std::vector<ColumnSurvey> surveys_;
};

}  // namespace

std::span<const Feature> features_of(const DataInfo& info) {
  return info.table ? std::span(info.table->features) : std::span<const Feature>();
}

bool is_of_format_1(const DataInfo* fitted) {
  return fitted != nullptr && fitted->table && fitted->table->is_of_format_1;
}

bool is_part_of_target(const RowSource& rows, std::size_t column, const std::vector<std::string>& targets) {
  return std::ranges::any_of(targets, [&](const std::string& name) {
    return rows.find_column(name) == column || rows.columns()[column].starts_with(name + '.');
  });
}

TablePlan plan_table(RowSource& rows, const TableData& settings, const TableUse& use) {
  return Planner(rows, settings, use).plan();
}

}  // namespace trainctl
