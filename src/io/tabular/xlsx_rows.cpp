#include <algorithm>
#include <map>

#include "base/log.h"
#include "io/tabular/header_layout.h"
#include "io/tabular/worksheet.h"

namespace trainctl {

namespace {

/// Unlike a sheet of notes, it has rows of several cells, and the columns that are asked for.
bool holds_table(const Workbook& book, const Workbook::Sheet& sheet, const TableFormat& format, const fs::path& path) {
  Worksheet rows(book, sheet.xml, path);
  RowSample sample;
  int wide_rows = 0;
  for (std::optional<SheetRow> row; sample.records.size() < 20 && (row = rows.next());) {
    std::ranges::transform(row->cells, std::back_inserter(sample.records.emplace_back()), &SheetRow::Cell::text);
    wide_rows += static_cast<int>(std::ranges::count_if(row->cells, &SheetRow::Cell::is_filled) > 1);
  }
  if (format.expected_names.empty()) return wide_rows > 2;
  return (wide_rows > 1 || !format.known_layouts.empty()) && find_by_names(sample, format.expected_names);
}

const Workbook::Sheet& chosen_sheet(const Workbook& book, const TableFormat& format, const fs::path& path) {
  std::vector<std::string> names;
  std::vector<const Workbook::Sheet*> filled;
  for (const Workbook::Sheet& sheet : book.sheets()) {
    if (format.sheet && folded(*format.sheet) == folded(sheet.name)) return sheet;
    if (!format.sheet && (sheet.is_hidden || !Worksheet(book, sheet.xml, path).next())) continue;
    names.push_back(sheet.name);
    filled.push_back(&sheet);
  }
  if (format.sheet) {
    throw BadKey("sheet", path, " has no sheet ", in_quotes(*format.sheet), "; ", suggestion(*format.sheet, names));
  }
  if (filled.empty()) throw Error(ExitCode::bad_data, path, ": has no rows; check how it was written");
  if (filled.size() == 1) return *filled[0];
  std::erase_if(filled, [&](const Workbook::Sheet* sheet) { return !holds_table(book, *sheet, format, path); });
  if (filled.size() != 1) {
    throw BadKey("sheet", "missing; ", path, " has the sheets ", few_of(names, 12), ", so name one");
  }
  log::info(path, ": reading the sheet ", filled[0]->name, "; name another with `sheet`");
  return *filled[0];
}

class XlsxRows final : public RowSource {
 public:
  XlsxRows(const fs::path& path, const TableFormat& format)
      : RowSource(path), book_(path), xml_(chosen_sheet(book_, format, path).xml) {
    measure();
    RowSample sample{.width = width_};
    for (rewind(); sample.records.size() < 100 && next();) {
      std::ranges::transform(cells_, std::back_inserter(sample.records.emplace_back()), &TableCell::str);
    }
    layout_ = find_header_layout(sample, format, path);
    name_columns(layout_.names);
    layout_.tell_of_missing_header(*this, format);
    keeps_empty_rows_ = format.keeps_empty_rows;
    rewind();
  }

  void rewind() override {
    sheet_.emplace(book_, xml_, path());
    spans_.clear();
    ahead_ = sheet_->next();
    next_row_ = ahead_ ? ahead_->index : 0;
    for (std::size_t skipped = 0; skipped < layout_.records_before_data; ++skipped) advance(false);
  }

  bool next() override {
    do {
      if (!advance(keeps_empty_rows_)) return false;
    } while (layout_.is_repeated_in(cells_));
    return true;
  }

  RowPosition position() const override { return {.number = static_cast<std::int64_t>(next_row_), .is_line = false}; }

 private:
  /// A value in cells that are merged downwards belongs to each of their rows.
  struct Span {
    std::size_t last_row = 0;
    SheetRow::Cell value;
  };

  void measure() {
    Worksheet sheet(book_, xml_, path());
    std::size_t end = 0;
    while (const std::optional<SheetRow> row = sheet.next()) {
      const auto first = std::ranges::find_if(row->cells, &SheetRow::Cell::is_filled);
      first_column_ = std::min(first_column_, static_cast<std::size_t>(first - row->cells.begin()));
      end = std::max(end, row->cells.size());
    }
    first_column_ = std::min(first_column_, end);
    width_ = end - first_column_;
    for (const auto& [first, last] : sheet.merged()) {
      if (last.row > first.row) merged_down_[{first.row, first.column}] = last.row;
    }
  }

  bool advance(bool stops_at_empty_rows) {
    if (!ahead_) return false;
    if (stops_at_empty_rows && next_row_ < ahead_->index) {
      row_ = {.index = next_row_};
    } else {
      row_ = std::move(*ahead_);
      ahead_ = sheet_->next();
    }
    next_row_ = row_.index + 1;
    row_.cells.resize(first_column_ + width_);
    cells_.resize(width_);
    for (std::size_t column = first_column_; column < row_.cells.size(); ++column) {
      SheetRow::Cell& cell = row_.cells[column];
      if (const auto merged = merged_down_.find({row_.index, column}); merged != merged_down_.end()) {
        spans_[column] = {merged->second, cell};
      } else if (const auto span = spans_.find(column); span != spans_.end() && row_.index <= span->second.last_row) {
        cell = span->second.value;
      }
      cells_[column - first_column_] = {text_cell(cell.text).text, cell.number, cell.type};
    }
    return true;
  }

  Workbook book_;
  std::string_view xml_;
  std::size_t first_column_ = std::numeric_limits<std::size_t>::max();
  std::size_t width_ = 0;
  std::map<std::pair<std::size_t, std::size_t>, std::size_t> merged_down_;  ///< From a row and column to the last row.
  HeaderLayout layout_;
  bool keeps_empty_rows_ = false;

  std::optional<Worksheet> sheet_;
  std::optional<SheetRow> ahead_;
  SheetRow row_;
  std::size_t next_row_ = 0;
  std::map<std::size_t, Span> spans_;  ///< By column.
};

}  // namespace

std::unique_ptr<RowSource> open_xlsx_rows(const fs::path& path, const TableFormat& format) {
  return std::make_unique<XlsxRows>(path, format);
}

}  // namespace trainctl
