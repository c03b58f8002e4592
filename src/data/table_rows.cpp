#include "data/table_rows.h"

#include <algorithm>

#include "base/log.h"

namespace trainctl {

namespace {

/// A code is stored as a float, which counts exactly only up to 2^24.
void require_few_categories(std::int32_t code, const RowSource& source, const TableColumn& column) {
  constexpr std::int32_t most_categories = 10'000'000;
  if (code < most_categories) return;
  throw Error(ExitCode::bad_data, source.place(), ": column ", column.name, ": has more than ",
              with_commas(most_categories), " different values; take it for numbers, or leave it out");
}

}  // namespace

std::int32_t Vocabulary::code_of(std::string key) {
  const auto [entry, is_new] = codes.try_emplace(std::move(key), keys.size());
  if (is_new) keys.push_back(entry->first);
  return entry->second;
}

void TableRows::read(RowSource& source, std::int64_t most, std::vector<std::string>* ids) {
  while (size_ < most && source.next()) {
    if (!is_kept(source)) continue;
    add_row(source);
    if (ids != nullptr && plan_.id) ids->push_back(source.cells()[*plan_.id].str());
  }
}

void TableRows::report_rows(const fs::path& file) const {
  for (const auto& [dropped, cause] : {std::pair(without_target_, "a blank target"), {with_blanks_, "blank inputs"}}) {
    if (dropped.count > 0) {
      log::warning(dropped.first_place, ": leaving out ", counted(dropped.count, "row"), " with ", cause,
                   ", starting here");
    }
  }
  report_lone_classes();
  const auto merged = std::ranges::find_if(classes_, [](const Class& one) { return one.spellings.size() > 1; });
  if (merged != classes_.end()) {
    log::warning(file, ": spellings like ", in_quotes(merged->spellings.begin()->first), " and ",
                 in_quotes(merged->spellings.rbegin()->first), " are taken for one class");
  }
  if (size_ == 0) {
    throw Error(ExitCode::bad_data, file,
                ": every row has a blank; set blanks: fill, or ignore the columns that have them");
  }
}

/// Among well-filled classes, one with a single row is most likely a typing error or a row of totals.
void TableRows::report_lone_classes() const {
  const auto is_lone = [](const Class& one) { return one.spellings.size() == 1 && one.spellings.begin()->second == 1; };
  if (size_ < 10 * std::ssize(classes_) || std::ranges::count_if(classes_, is_lone) > 3) return;
  for (const Class& one : classes_) {
    if (is_lone(one)) {
      log::warning(one.first_place, ": no other row has the class ", in_quotes(one.spellings.begin()->first));
    }
  }
}

bool TableRows::is_blank(const TableCell& cell, const TableColumn& column) const {
  return plan_.rules.is_blank(cell) || (column.type != ColumnType::category && CellRules::is_placeholder(cell));
}

bool TableRows::is_kept(const RowSource& source) {
  const auto has_blank = [&](const TableColumn& column) { return is_blank(source.cells()[column.index], column); };
  const auto drop = [&](const TableColumn& column, RowTally& dropped) {
    if (plan_.blanks == Blanks::error) {
      throw Error(ExitCode::bad_data, source.place(), ": column ", column.name,
                  ": is blank; fill it in, or set blanks to fill or drop");
    }
    dropped.add(source);
    return false;
  };
  if (plan_.target && has_blank(*plan_.target)) return drop(*plan_.target, without_target_);
  if (plan_.blanks == Blanks::fill) return true;
  const std::vector<TableColumn>& columns = plan_.texts.empty() ? plan_.inputs : plan_.texts;
  const auto blank = std::ranges::find_if(columns, has_blank);
  return blank == columns.end() || drop(*blank, with_blanks_);
}

void TableRows::add_row(const RowSource& source) {
  const std::size_t width = plan_.inputs.size();
  if (size_ % chunk_rows == 0) chunks_.emplace_back().reserve(chunk_rows * width);
  std::vector<float>& chunk = chunks_.back();
  for (std::size_t input = 0; input < width; ++input) {
    const TableColumn& column = plan_.inputs[input];
    const TableCell& cell = source.cells()[column.index];
    if (column.type == ColumnType::category) {
      const std::int32_t code =
          vocabularies_[input].code_of(plan_.rules.is_blank(cell) ? "" : CellRules::category(cell));
      require_few_categories(code, source, column);
      chunk.push_back(static_cast<float>(code));
    } else {
      chunk.push_back(static_cast<float>(value_of(source, column) - column.origin));
    }
  }
  for (const TableColumn& column : plan_.texts) texts_.push_back(source.cells()[column.index].str());
  if (plan_.target) {
    targets_.push_back(plan_.target->type == ColumnType::category ? class_of(source) : value_of(source, *plan_.target));
  }
  ++size_;
}

double TableRows::value_of(const RowSource& source, const TableColumn& column) const {
  const TableCell& cell = source.cells()[column.index];
  if (plan_.rules.is_blank(cell)) return std::nan("");
  const bool is_date = column.type == ColumnType::date;
  const double value = is_date ? read_date(cell.text, column.date_order).value_or(std::nan(""))
                               : CellRules::number(cell).value(column.prefers_comma);
  if (std::abs(value) < 1e37 || CellRules::is_placeholder(cell)) return value;
  const std::string_view kind = is_date ? "a date like 2024-01-31" : "a number";
  throw Error(ExitCode::bad_data, source.place(), ": column ", column.name, ": ", in_quotes(cell.str()),
              std::isnan(value) ? cat(" is not ", kind) : " is too large",
              "; correct it, leave it blank, or add it to `missing`");
}

std::int32_t TableRows::class_of(const RowSource& source) {
  const TableCell& cell = source.cells()[plan_.target->index];
  const std::int32_t code = class_keys_.code_of(CellRules::category(cell));
  require_few_categories(code, source, *plan_.target);
  if (code == std::ssize(classes_)) classes_.push_back({source.place()});
  ++classes_[static_cast<std::size_t>(code)].spellings[cell.str()];
  return code;
}

}  // namespace trainctl
