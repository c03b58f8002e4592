#pragma once

#include <deque>

#include "io/tabular/row_source.h"
#include "io/tabular/workbook.h"
#include "io/tabular/xml_reader.h"

namespace trainctl {

/// A cell's place, from 0.
struct CellAddress {
  std::size_t row = 0;
  std::size_t column = 0;
};

struct SheetRow {
  struct Cell {
    std::string text;
    std::optional<double> number;
    TableCell::Type type = TableCell::Type::plain;

    bool is_filled() const { return number || !trim(text).empty(); }
  };

  std::size_t index = 0;
  std::vector<Cell> cells;  ///< Up to the last that has a value.
};

/// The rows of a sheet that have a value, in order.
class Worksheet final : private XmlReader {
 public:
  Worksheet(const Workbook& book, std::string_view xml, const std::string& place)
      : XmlReader(xml, place), book_(book), place_(place) {}

  std::optional<SheetRow> next();

  /// The first and last cell of each merged range. They are known once all rows have been read.
  const std::vector<std::pair<CellAddress, CellAddress>>& merged() const { return merged_; }

 private:
  void open(std::string_view name, const XmlAttributes& attributes) override;
  void close(std::string_view name, const std::string& text) override;
  SheetRow::Cell finished_cell() const;
  SheetRow::Cell number_cell() const;
  [[noreturn]] void fail(std::string_view problem) const;

  const Workbook& book_;
  std::string place_;
  std::deque<SheetRow> ready_;
  std::vector<std::pair<CellAddress, CellAddress>> merged_;
  SheetRow row_;
  CellAddress next_;

  // The cell that is being read.
  std::string type_;
  NumberFormat format_;
  std::string value_;
  bool has_formula_ = false;
  bool is_pronunciation_ = false;
};

}  // namespace trainctl
