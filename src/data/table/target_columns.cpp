#include "data/table/target_columns.h"

#include <algorithm>

#include "data/table/column_types.h"
#include "data/table/spellings.h"
#include "data/table/target_type.h"
#include "data/target_reader.h"
#include "data/wanted_targets.h"
#include "io/tabular/name_index.h"

namespace trainctl {

TargetColumns::TargetColumns(RowSource& rows, const TableData& settings, const TableUse& use, TablePlan& plan)
    : rows_(rows), settings_(settings), use_(use), plan_(plan) {
  // A model that goes by names says itself which targets it wants, whatever the checkpoint before it had.
  const bool chooses_anew = use.fits_target && use.needs.takes_named_targets;
  const std::vector<std::string> names = settings.target_columns(chooses_anew ? nullptr : use.fitted);
  plan.has_named_targets = use.fits_target ? use.needs.takes_named_targets : use.fitted->target.is_named();
  if (!plan.has_named_targets) {
    const bool is_decided_by_task = settings.task && !use.needs.targets && use.fits_target;
    auto reader = is_decided_by_task ? nullptr : reader_for(names, use.needs.target_reader);
    if (reader || names.size() == 1) {
      add(names, std::move(reader));
      return;
    }
    if (!use.fits_target || use.needs.targets == TargetKind::matches) {
      throw BadKey("target", "names ", names.size(), " columns, but the model learns one; name that");
    }
    plan.has_named_targets = true;
  }
  for (const std::string& name : named_columns(names)) {
    const WantedTarget* head = head_for(name, use.needs);
    add({name}, head != nullptr ? reader_for({name}, head->reader) : nullptr);
  }
}

const TargetInfo* TargetColumns::fitted(std::size_t part) const {
  return use_.fits_target ? nullptr : &use_.fitted->target.each()[part];
}

std::vector<std::string> TargetColumns::named_columns(std::vector<std::string> names) const {
  if (!use_.fits_target) {
    require_fitted_targets(names, use_.fitted->target, "target");
    return use_.fitted->target.columns;
  }
  if (!use_.needs.takes_named_targets) return names;
  // Beside a text or an image, a column can reach the model only as a target.
  const std::vector<std::string> texts =
      use_.fitted != nullptr ? use_.fitted->text.columns : std::vector<std::string>();
  for (const WantedInput& input : use_.needs.inputs) {
    const bool may_be_target = input.is_target ? !settings_.target : !texts.empty();
    const bool is_taken = NameIndex(names).find(input.name) || NameIndex(texts).find(input.name);
    if (may_be_target && !is_taken && input.is_one_value && rows_.find_column(input.name)) names.push_back(input.name);
  }
  if (names.empty() && wants_unnamed_target(use_.needs)) names = settings_.target_columns(use_.fitted);
  if (names.empty() && wants_unnamed_target(use_.needs)) {
    throw BadKey("target", "missing; name the column to predict, among ", few_of(rows_.columns(), 12));
  }
  return names;
}

std::shared_ptr<const TargetReader> TargetColumns::reader_for(const std::vector<std::string>& names,
                                                              const TargetReaderFactory& factory) const {
  if (!factory) return nullptr;
  return factory({.rows = rows_,
                  .columns = names,
                  .rules = plan_.rules,
                  .case_sensitive = settings_.case_sensitive,
                  .fitted = fitted(plan_.targets.size())});
}

void TargetColumns::add(const std::vector<std::string>& names, std::shared_ptr<const TargetReader> reader) {
  if (reader) {
    if (settings_.task && !plan_.has_named_targets) {
      throw BadKey("task", "is for one class or number a row, and the objective has others; remove it");
    }
    const std::vector<std::size_t> read = reader->columns();
    indices_.insert(indices_.end(), read.begin(), read.end());
    plan_.targets.push_back(
        {.name = few_of(names), .index = read.at(0), .type = ColumnType::category, .reader = std::move(reader)});
    return;
  }
  if (!use_.fits_target && !rows_.find_column(names[0]) && !closest(names[0], rows_.columns())) {
    throw BadKey("target", rows_.path(), " has no column ", in_quotes(names[0]), ", but only ",
                 few_of(rows_.columns(), 30), "; a score needs the true values, so name their column, or use predict");
  }
  const std::size_t index = column_named(rows_, names[0], "target");
  if (std::ranges::count(indices_, index) > 0) throw BadKey("target", "names ", names[0], " twice; remove one");
  indices_.push_back(index);
  const std::size_t part = plan_.targets.size();
  TableColumn& target = plan_.targets.emplace_back(rows_.columns()[index], index);
  if (!use_.fits_target && use_.fitted->table && part < use_.fitted->table->targets.size()) {
    target.notation = use_.fitted->table->targets[part];
  }
}

void TargetColumns::resolve(const std::vector<ColumnSurvey>& surveys) {
  for (std::size_t part = 0; part < plan_.targets.size(); ++part) {
    TableColumn& target = plan_.targets[part];
    if (target.reader) continue;
    if (use_.fits_target) {
      resolve_new(target, surveys[target.index]);
      continue;
    }
    if (head_for(target.name, use_.needs) == nullptr) require_same_task(settings_.task, *fitted(part));
    target.type = fitted(part)->has_classes() ? ColumnType::category : ColumnType::number;
  }
  check_transforms();
}

ColumnType TargetColumns::new_type(const TableColumn& target, const ColumnSurvey& column) const {
  const auto type_for = [](bool has_classes) { return has_classes ? ColumnType::category : ColumnType::number; };
  const WantedTarget* head = head_for(target.name, use_.needs);
  if (head != nullptr && head->kind) return type_for(head->kind == TargetKind::classes);
  if (const auto task = task_for(settings_.task, use_.needs)) return type_for(task == Task::classification);
  if (rows_.is_categorical(target.index)) return ColumnType::category;
  // A loss of the model's own gets numbers as they are.
  if (head == nullptr && use_.needs.takes_named_targets) {
    return content_type(target.name, column, "set task: classification");
  }
  const bool holds_numbers = column.numbers == column.values();
  if (holds_numbers && settings_.target_transform.of(target.name) != TargetTransform::identity) {
    return ColumnType::number;
  }
  // Such as ratings, for a trained head with one output.
  if (use_.needs.head_classes.size() == 1 && holds_numbers && column.counts.size() > 2) return ColumnType::number;
  return target_type(target.name, column);
}

void TargetColumns::resolve_new(TableColumn& target, const ColumnSurvey& column) const {
  target.type = new_type(target, column);
  if (target.type == ColumnType::date) {
    throw BadKey("target", target.name, " holds dates; give it as a number, such as the days since a start");
  }
  if (target.type == ColumnType::number) {
    target.notation.unit = unit_of(column);
    target.transform = settings_.target_transform.of(target.name);
    return;
  }
  target.notation.drops_full_stop = true;
  target.notation.keeps_case = settings_.case_sensitive.value_or(false);
  if (const std::vector<std::string> both = common_spellings(column); !settings_.case_sensitive && !both.empty()) {
    throw BadKey("case_sensitive", "missing; ", target.name, " often has both ", in_quotes(both[0]), " and ",
                 in_quotes(both[1]), ", so set it to true for two classes, or to false for one");
  }
}

void TargetColumns::check_transforms() const {
  const Node& written = settings_.target_transform.written;
  if (written.is_none()) return;
  std::vector<std::string> numeric;
  for (std::size_t part = 0; part < plan_.targets.size(); ++part) {
    const TableColumn& target = plan_.targets[part];
    if (target.type != ColumnType::number) continue;
    numeric.push_back(target.name);
    if (use_.fits_target || fitted(part)->transform == settings_.target_transform.of(target.name)) continue;
    throw BadKey("target_transform", "the model is trained with ",
                 Codec<TargetTransform>::write(fitted(part)->transform).text,
                 "; leave it out, or train a new head with load_ignore_keys");
  }
  if (numeric.empty()) throw BadKey("target_transform", "is for numbers, and no target holds those; remove it");
  for (const Node& entry : written.children) {
    if (NameIndex(numeric).find(entry.key)) continue;
    throw BadKey("target_transform", entry.key, " is no numeric target; choose from ", few_of(numeric, 12));
  }
}

}  // namespace trainctl
