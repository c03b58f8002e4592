#include <algorithm>
#include <span>

#include "base/log.h"
#include "io/tabular/csv_layout.h"
#include "io/tabular/csv_records.h"

namespace trainctl {

namespace {

class CsvRows final : public RowSource {
 public:
  CsvRows(const fs::path& path, const TableFormat& format)
      : RowSource(path), format_(format), layout_(find_csv_layout(path, format)) {
    name_columns(layout_.names);
    // With one column, a blank line is a blank cell.
    if (format.keeps_empty_rows) empty_ = columns().size() == 1 ? CsvRecords::Empty::all : CsvRecords::Empty::written;
    if (layout_.header.empty() && !format.has_header && format.columns.empty()) {
      log::info(path, ": has no header, so its columns are ", few_of(columns()));
    }
    rewind();
  }

  void rewind() override {
    records_.emplace(path(), format_, layout_.delimiter);
    for (std::size_t skipped = 0; skipped < layout_.records_before_data; ++skipped) records_->next(cells_);
  }

  bool next() override {
    do {
      if (!records_->next(cells_, empty_)) return false;
    } while (layout_.is_repeated_in(cells_));
    cells_written_ = columns().size();
    if (cells_.size() != columns().size()) fit_width();
    return true;
  }

  std::string place() const override { return cat(path(), ':', records_->line()); }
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
  return std::make_unique<CsvRows>(path, format);
}

}  // namespace trainctl
