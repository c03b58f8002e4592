#include <algorithm>
#include <utility>

#include "base/log.h"
#include "io/tabular/csv_layout.h"
#include "io/tabular/csv_records.h"

namespace trainctl {

namespace {

class CsvRows final : public RowSource {
 public:
  CsvRows(const fs::path& path, const TableFormat& format)
      : RowSource(path), encoding_(format.encoding), layout_(find_csv_layout(path, format)) {
    name_columns(layout_.names);
    if (layout_.header.empty() && !format.has_header && format.columns.empty()) {
      log::info(path, ": has no header, so its columns are ", few_of(columns()));
    }
    rewind();
  }

  void rewind() override {
    records_.emplace(path(), encoding_, layout_.delimiter);
    for (std::size_t skipped = 0; skipped < layout_.records_before_data; ++skipped) records_->next(cells_);
  }

  bool next() override {
    do {
      if (!records_->next(cells_)) return false;
      // Files that were joined repeat their header.
    } while (std::ranges::equal(cells_, layout_.header, {}, &TableCell::text) &&
             std::isdigit(static_cast<unsigned char>(layout_.header.back()[0])) == 0);
    if (cells_.size() != columns().size()) fit_width();
    return true;
  }

  std::string place() const override { return cat(path(), ':', records_->line()); }
  std::int64_t empty_rows() const override { return records_->empty_records(); }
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
    if (cells_.size() < width && !layout_.names[cells_.size()].empty() && !std::exchange(has_warned_, true)) {
      log::warning(place(), ": ends before the column ", columns()[cells_.size()],
                   "; what short rows lack is taken for blank");
    }
    cells_.resize(width);
  }

  std::optional<std::string> encoding_;
  CsvLayout layout_;
  std::optional<CsvRecords> records_;
  bool has_warned_ = false;
};

}  // namespace

std::unique_ptr<RowSource> open_csv_rows(const fs::path& path, const TableFormat& format) {
  return std::make_unique<CsvRows>(path, format);
}

}  // namespace trainctl
