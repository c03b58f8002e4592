#pragma once

#include "io/tabular/row_source.h"

namespace trainctl {

/// The first rows of a table, as text.
struct RowSample {
  std::vector<std::vector<std::string>> records;
  std::size_t width = 0;  ///< The most usual one.
};

/// What those show about the rest.
struct HeaderLayout {
  std::size_t records_before_data = 0;  ///< Titles and the header.
  std::vector<std::string> header;      ///< As written; empty if there is none.
  std::vector<std::string> names;       ///< One for each column; empty where it has none.

  void tell_of_missing_header(const RowSource& rows, const TableFormat& format) const;
  /// Files that were joined repeat their header.
  bool is_repeated_in(const std::vector<TableCell>& cells) const;
};

/// Whether it is a number or a date.
bool is_value(const std::string& field);

/// The record that has most of these names, if it has more than half of them.
std::optional<std::size_t> find_by_names(const RowSample& sample, std::vector<std::string> names);

HeaderLayout find_header_layout(const RowSample& sample, const TableFormat& format, const fs::path& path);

}  // namespace trainctl
