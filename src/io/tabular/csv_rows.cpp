#include <algorithm>
#include <span>

#include "io/tabular/csv_layout.h"
#include "io/tabular/csv_records.h"

namespace trainctl {

namespace {

class CsvRows final : public RowSource {
 public:
  CsvRows(const fs::path& path, const TableFormat& format, CsvLayout layout)
      : RowSource(path), format_(format), layout_(std::move(layout)) {
    name_columns(layout_.names);
    // With one column, a blank line is a blank cell.
    if (format.keeps_empty_rows) empty_ = columns().size() == 1 ? CsvRecords::Empty::all : CsvRecords::Empty::written;
    layout_.tell_of_missing_header(*this, format);
    rewind();
  }

  void rewind() override {
    records_.emplace(path(), format_, layout_.delimiter);
    for (std::size_t skipped = 0; skipped < layout_.records_before_data; ++skipped) records_->next(cells_);
  }

  bool next() override {
    if (keeps_spaces() && !format_.is_for_format_1) records_->keep_spaces();
    do {
      if (!records_->next(cells_, empty_)) return false;
    } while (layout_.is_repeated_in(cells_));
    cells_written_ = columns().size();
    if (cells_.size() != columns().size()) fit_width();
    return true;
  }

  RowPosition position() const override { return {records_->line()}; }
  std::size_t cells_written() const override { return cells_written_; }
  bool suggests_decimal_commas() const override { return layout_.delimiter == ';'; }

 private:
  void fit_width() {
    const std::size_t width = columns().size();
    while (cells_.size() > width && cells_.back().text.empty()) cells_.pop_back();
    if (cells_.size() > width) {
      throw Error(ExitCode::bad_data, place(), ": has ", cells_.size(), " cells for ", width,
                  " columns, the last being ", in_quotes(cells_.back().text.substr(0, 40)),
                  "; put quotes around text that holds ", in_quotes({&layout_.delimiter, 1}));
    }
    // Between spaces, any cell may be the missing one.
    if (layout_.delimiter == ' ' && cells_.size() < width && !format_.is_for_format_1 && !format_.pads_rows) {
      throw Error(ExitCode::bad_data, place(), ": has ", counted(std::ssize(cells_), "cell"), " for ", width,
                  " columns; write NA for a blank cell, or save the table as CSV");
    }
    const auto is_unnamed = [](const std::string& name) { return name.empty(); };
    const auto absent = std::span(layout_.names).subspan(cells_.size());
    const bool lacks_only_spare = !layout_.header.empty() && std::ranges::all_of(absent, is_unnamed);
    if (!lacks_only_spare && !std::ranges::all_of(cells_, &TableCell::is_empty)) cells_written_ = cells_.size();
    cells_.resize(width);
  }

  TableFormat format_;
  CsvLayout layout_;
  std::optional<CsvRecords> records_;
  CsvRecords::Empty empty_ = CsvRecords::Empty::none;
  std::size_t cells_written_ = 0;
};

}  // namespace

std::unique_ptr<RowSource> open_csv_rows(const fs::path& path, const TableFormat& format) {
  CsvLayout layout = find_csv_layout(path, format);
  const auto is_single = [](const std::vector<std::string>& columns) { return columns.size() == 1; };
  const bool may_be_single = format.delimiter || std::ranges::any_of(format.known_layouts, is_single);
  if (!format.is_for_format_1 && (layout.delimiter == ' ' || (layout.names.size() == 1 && !may_be_single))) {
    if (std::unique_ptr<RowSource> aligned = open_aligned_rows(path, format)) return aligned;
  }
  return std::make_unique<CsvRows>(path, format, std::move(layout));
}

}  // namespace trainctl
