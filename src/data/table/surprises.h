#pragma once

#include "data/table/table_rows.h"

namespace trainctl {

/// Counts the cells that a model does not get as they are: categories and blanks without an input, and clipped values.
class Surprises {
 public:
  /// It may be given one portion of a file after another.
  void count(const TableRows& rows, const DataInfo& info);
  void report(const fs::path& file) const;

 private:
  struct Column {
    std::string name;
    bool has_categories = false;
    std::int64_t cells = 0;
    std::string example;
    std::int64_t blanks = 0;
  };

  std::vector<Column> columns_;
};

}  // namespace trainctl
