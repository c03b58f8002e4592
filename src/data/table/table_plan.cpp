#include "data/table/table_plan.h"

#include <algorithm>

#include "base/log.h"
#include "base/machine.h"
#include "data/table/table_notation.h"

namespace trainctl {

namespace {

constexpr std::size_t most_numbered_classes = 20;

bool is_named_like_id(const std::string& name) {
  const std::string key = folded(name);
  const bool is_camel_case = (name.ends_with("Id") || name.ends_with("ID")) && name.size() > 2 &&
                             std::islower(static_cast<unsigned char>(name[name.size() - 3])) != 0;
  return is_camel_case || key.ends_with("_id") || key.ends_with(" id") || key.ends_with("-id") ||
         key.ends_with(".id") || key.starts_with("unnamed: ") ||
         std::string_view(" id index rowid row uuid key # column_1 __index_level_0__ ").find(cat(' ', key, ' ')) !=
             std::string_view::npos;
}

bool is_id(const std::string& name, const ColumnSurvey& column, bool omits_first_name) {
  // Without a header, a first column is an index only if it counts from the start.
  const bool is_counter =
      !column.first_values.empty() && column.first_values[0].with_point <= 1 && column.first_values[0].with_point >= 0;
  return is_named_like_id(name) && (name != "column_1" || omits_first_name || is_counter || column.texts > 0) &&
         !column.has_fractions && column.tracked > 1 && std::ssize(column.distinct) == column.tracked;
}

bool is_free_text(const ColumnSurvey& column) {
  return column.distinct.size() > 30 && 10 * std::ssize(column.distinct) > 7 * column.tracked;
}

bool holds_classes(const ColumnSurvey& column) {
  return column.numbers == 0 || column.numbers < column.values() || column.holds_padded_codes() ||
         (!column.has_fractions && column.distinct.size() <= most_numbered_classes);
}

class Planner {
 public:
  Planner(RowSource& rows, const TableData& settings, const TableUse& use)
      : rows_(rows),
        settings_(settings),
        use_(use),
        plan_{CellRules(settings.missing), use.has_target ? settings.blanks : Blanks::fill, rows.columns()} {}

  TablePlan plan() {
    const DataInfo* fitted = use_.fitted;
    std::optional<std::size_t> target;
    if (use_.has_target) {
      target = column_named(
          rows_, settings_.target || fitted == nullptr ? settings_.target.value_or("") : fitted->target, "target");
    }
    if (settings_.id) plan_.id = column_named(rows_, *settings_.id, "id");
    if (fitted != nullptr && !plan_.id && !fitted->id.empty()) plan_.id = rows_.find_column(fitted->id);
    for (const Node& type : settings_.types.children) {
      const std::size_t index = column_named(rows_, type.key, "types." + type.key);
      if (index == target) throw BadKey("types." + type.key, "is the target; set `task` to say what it holds");
      given_types_[index] = Codec<ColumnType>::read(type);
    }
    if (!use_.split.group.empty() && (use_.split.holds_out() || rows_.find_column(use_.split.group))) {
      plan_.group = column_named(rows_, use_.split.group, "val_group");
    }
    if (fitted != nullptr) find_fitted_inputs(*fitted);
    const auto is_target = [&](const TableColumn& column) { return column.index == target; };
    if (std::ranges::any_of(plan_.inputs, is_target) || std::ranges::any_of(plan_.texts, is_target)) {
      throw BadKey(
          "target", rows_.columns()[*target],
          " is one of the model's inputs, so it would only be copied; choose another column, or train a new model");
    }

    surveys_ = survey_table(rows_, plan_.rules, target);
    if (target && surveys_[*target].values() + surveys_[*target].placeholders == 0) {
      throw Error(ExitCode::bad_data, rows_.path(), ": has no row with a value of ", rows_.columns()[*target],
                  "; check the file and `target`");
    }
    if (fitted == nullptr) choose_inputs(target);
    if (!plan_.texts.empty() && use_.fits_target) find_id();
    if (target) plan_.target = {rows_.columns()[*target], *target, target_type(*target)};
    if (!use_.split.time.empty()) plan_.time = time_column();
    require_room();
    settle_notation(plan_, surveys_, settings_, use_, rows_);
    return std::move(plan_);
  }

 private:
  void find_fitted_inputs(const DataInfo& fitted) {
    std::vector<std::string> absent;
    for (const Feature& feature : features_of(fitted)) {
      const auto index = rows_.find_column(feature.name);
      if (!index) absent.push_back(feature.name);
      plan_.inputs.push_back(
          {.name = feature.name, .index = index.value_or(0), .type = feature.type, .notation = feature.notation});
    }
    for (const std::string& name : fitted.text.columns) {
      const auto index = rows_.find_column(name);
      if (!index) absent.push_back(name);
      plan_.texts.push_back({name, index.value_or(0), ColumnType::category});
    }
    if (!absent.empty()) {
      throw Error(ExitCode::bad_data, rows_.path(), ": has no column ", few_of(absent),
                  ", which the model reads; its columns are ", few_of(rows_.columns(), 12));
    }
    std::vector types(rows_.columns().size(), ColumnType::ignore);
    for (const TableColumn& input : plan_.inputs) types[input.index] = input.type;
    for (const auto& [index, type] : given_types_) {
      if (type == types[index]) continue;
      throw BadKey("types", rows_.columns()[index], " has another type in the model's training data; leave it out");
    }
  }

  TableColumn time_column() const {
    const std::size_t index = column_named(rows_, use_.split.time, "val_time");
    const ColumnSurvey& column = surveys_[index];
    if (column.first_text) {
      throw Error(ExitCode::bad_data, column.first_text->place, ": column ", rows_.columns()[index], ": ",
                  in_quotes(column.first_text->text),
                  " is neither a number nor a date like 2024-01-31, which val_time needs; write it so");
    }
    return {rows_.columns()[index], index, column.dates > column.numbers ? ColumnType::date : ColumnType::number};
  }

  /// Predictions hold only some rows at a time.
  void require_room() const {
    if (!use_.has_target) return;
    const auto rows = static_cast<double>(surveys_[0].rows);
    double bytes = rows * static_cast<double>((sizeof(float) * plan_.inputs.size()) + sizeof(double));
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

  void choose_inputs(std::optional<std::size_t> target) {
    for (std::size_t index = 0; index < surveys_.size(); ++index) {
      if (index == target || index == plan_.id) continue;
      const ColumnType type = given_types_.contains(index) ? given_types_.at(index) : input_type(index);
      if (type != ColumnType::ignore) plan_.inputs.push_back({rows_.columns()[index], index, type});
    }
    if (!plan_.inputs.empty()) return;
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
    if (index == plan_.group) return leave_out("held-out groups are new to the model");
    if (column.values() == 0) return name == cat("column_", index + 1) ? ColumnType::ignore : leave_out("it is blank");
    if (is_id(name, column, rows_.omits_first_name())) {
      if (!plan_.id) plan_.id = index;
      return leave_out("it is an id");
    }
    const bool holds_codes = is_named_like_id(name) && name != "column_1" && !column.has_fractions && column.dates == 0;
    const ColumnType type =
        holds_codes ? ColumnType::category : content_type(index, cat("set types: {", name, ": category}"));
    if (type != ColumnType::category) return type;
    if (column.distinct.size() > most_numbered_classes && 10 * column.texts_after_digits > 9 * column.values()) {
      log::warning(column.first_text.value().place, ": column ", name, ": holds text like ",
                   in_quotes(column.first_text.value().text), "; if these are quantities, take the units out");
    }
    return is_free_text(column) ? leave_out("its text hardly ever repeats") : type;
  }

  ColumnType content_type(std::size_t index, const std::string& remedy) const {
    const ColumnSurvey& column = surveys_[index];
    const std::int64_t most = std::max(column.numbers, column.dates);
    const ColumnType type = column.numbers >= column.dates ? ColumnType::number : ColumnType::date;
    if (most == 0 || 10 * most < 9 * column.values() || column.holds_padded_codes()) return ColumnType::category;
    if (!column.first_text) return type;
    const std::string cause =
        cat(column.first_text->place, ": column ", rows_.columns()[index], ": ", in_quotes(column.first_text->text),
            " is not a ", type == ColumnType::number ? "number" : "date", ", though ", with_commas(most),
            " other cells are");
    if (column.distinct.size() > most_numbered_classes) {
      throw Error(ExitCode::bad_data, cause, "; correct it, add it to `missing`, or ", remedy);
    }
    log::warning(cause, "; the column's few values are taken for categories");
    return ColumnType::category;
  }

  ColumnType target_type(std::size_t index) const {
    const auto type_for = [](bool has_classes) { return has_classes ? ColumnType::category : ColumnType::number; };
    if (!use_.fits_target) {
      require_same_task(settings_.task, *use_.fitted);
      return type_for(use_.fitted->has_classes());
    }
    if (settings_.task) return type_for(settings_.task == Task::classification);
    const ColumnType content = content_type(index, "set task: classification");
    if (content == ColumnType::date || (content == ColumnType::category && is_free_text(surveys_[index]))) {
      throw BadKey(
          "target", rows_.columns()[index],
          " holds dates, or text that hardly ever repeats; choose another column, or set task: classification");
    }
    return type_for(holds_classes(surveys_[index]));
  }

  RowSource& rows_;
  const TableData& settings_;
  TableUse use_;
  TablePlan plan_;
  std::map<std::size_t, ColumnType> given_types_;
  std::vector<ColumnSurvey> surveys_;
};

}  // namespace

std::span<const Feature> features_of(const DataInfo& info) {
  return info.table ? std::span(info.table->features) : std::span<const Feature>();
}

TablePlan plan_table(RowSource& rows, const TableData& settings, const TableUse& use) {
  return Planner(rows, settings, use).plan();
}

}  // namespace trainctl
