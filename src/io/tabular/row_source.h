#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/files.h"
#include "io/tabular/dates.h"
#include "io/tabular/name_index.h"

namespace trainctl {

/// Blank if it has neither text nor a number. It lasts until the next row is read.
struct TableCell {
  /// What a format with types says that it is. A date's number is in days since 1970, and a duration's or a time of
  /// day's in seconds. Bytes that are no text have their hash for a text. A list or an object is written as JSON.
  enum class Type : std::uint8_t { plain, date, duration, bytes, nested };

  std::string_view text;         ///< Without spaces around it.
  std::optional<double> number;  ///< From a format that has types.
  Type type = Type::plain;
  std::int32_t utc_offset = 0;  ///< Of a date.

  bool is_empty() const { return !number && text.empty(); }
  std::string str() const;
};

/// How a text table is written. What is left out is worked out from the file.
struct TableFormat {
  std::optional<char> delimiter;
  std::optional<bool> has_header;
  std::optional<std::string> encoding;
  std::vector<std::string> columns;  ///< Names in place of the header's.
  std::optional<std::string> sheet;
  std::optional<char> likely_delimiter;  ///< It is tried besides the usual ones, and wins a tie.
  std::optional<std::string> code_page;  ///< As in TextDecoder.
  /// Whether a row of empty cells is a row, and is not passed over.
  bool keeps_empty_rows = false;
  /// Whether a list or an object is one cell, and is not spread over columns with dotted names.
  bool keeps_nested = false;
  bool pads_rows = false;  ///< Whether a short row is known to lack only its last cells.
  /// A model from a checkpoint of format 1 was fitted on Parquet's rarer types as Arrow prints them, and on cells that
  /// were split at every space.
  bool is_for_format_1 = false;

  std::vector<std::string> expected_names;  ///< To tell the header from other rows by.
  std::vector<std::string> list_names;      ///< Those of them that may hold lists.
  /// For a file without a header: the first of these with the right length names its columns.
  std::vector<std::vector<std::string>> known_layouts;
};

/// From one character, `tab` or `space`. Throws BadValue.
std::optional<char> delimiter_named(const std::optional<std::string>& name);

/// Throws if a table has more columns than any may have.
void require_column_count(std::size_t count, const fs::path& path);

/// Where a row is in its file, from 1: on a line of a text file, or else in a row.
struct RowPosition {
  std::int64_t number = 0;
  bool is_line = true;

  std::string in(const fs::path& file) const { return cat(file, is_line ? ":" : ": row ", number); }
};

/// A table's rows, in order, a few at a time in memory.
class RowSource {
 public:
  explicit RowSource(fs::path path) : path_(std::move(path)) {}
  virtual ~RowSource() = default;

  /// Moves to the next row. False after the last.
  virtual bool next() = 0;
  /// Goes back to before the first row.
  virtual void rewind() = 0;
  virtual RowPosition position() const = 0;
  /// How many cells the current row has. Those after them are blank.
  virtual std::size_t cells_written() const { return cells_.size(); }
  /// Whether a column of that name would be missing if it were blank in every row.
  virtual bool omits_if_blank(const std::string& /*name*/) const { return false; }
  /// Whether the file says that a column holds categories, even if they are numbers.
  virtual bool is_categorical(std::size_t /*column*/) const { return false; }
  /// The names that the file gives to the numbers in a column's lists. Empty if it has none.
  virtual std::vector<std::string> names_of_items(std::size_t /*column*/) const { return {}; }
  /// Whether the format itself suggests decimal commas.
  virtual bool suggests_decimal_commas() const { return false; }
  /// Whether the current row leaves out the column's key. A part of a list or an object never counts as left out.
  virtual bool lacks_key(std::size_t /*column*/) const { return false; }

  /// From now on the spaces around a text are part of its cell.
  void keep_spaces() { keeps_spaces_ = true; }

  const fs::path& path() const { return path_; }
  /// The file and the current row, for errors.
  std::string place() const { return position().in(path_); }
  /// All different.
  const std::vector<std::string>& columns() const { return columns_; }
  /// Whether a header names other columns but not the first, as pandas writes an index.
  bool omits_first_name() const { return omits_first_name_; }
  /// One for each column.
  const std::vector<TableCell>& cells() const { return cells_; }

  /// A cell of the current row. Throws if it holds bytes that are no text.
  std::string text_at(std::size_t column) const;

  /// The column of exactly that name, or else of that name but for case and spaces.
  std::optional<std::size_t> find_column(const std::string& name) const { return index_.find(name); }

  /// The later columns that the header gives the name of this one.
  std::vector<std::size_t> namesakes(std::size_t column) const;

 protected:
  /// An empty name becomes `column_N`, and a repeated one `name.1`.
  void name_columns(const std::vector<std::string>& names);

  bool keeps_spaces() const { return keeps_spaces_; }
  TableCell text_cell(std::string_view text) const { return {keeps_spaces_ ? text : trim(text)}; }

  std::vector<TableCell> cells_;

 private:
  fs::path path_;
  std::vector<std::string> columns_;
  std::vector<std::pair<std::size_t, std::size_t>> namesakes_;  ///< The first column of a name, and a later one.
  NameIndex index_;
  bool keeps_spaces_ = false;
  bool omits_first_name_ = false;
};

/// Counts rows of some kind, and keeps the place of the first for a warning.
struct RowCounts {
  std::int64_t count = 0;
  std::string first_place;

  void add(const RowSource& rows) {
    if (count++ == 0) first_place = rows.place();
  }
};

/// The contents decide between delimited text, JSON, Parquet and a workbook. Any of them may be gzipped.
std::unique_ptr<RowSource> open_rows(const fs::path& path, const TableFormat& format);

/// Whether it starts as Parquet or a workbook does. Throws if it is of a kind that is neither a table nor text.
bool is_typed_table(const fs::path& path);

/// Throws BadKey at `key` if the file has no such column.
std::size_t column_named(const RowSource& rows, const std::string& name, const std::string& key);

/// The file's spelling of the first of these that it has.
std::optional<std::string> first_column_among(const RowSource& rows, std::initializer_list<const char*> names);

// The formats.
std::unique_ptr<RowSource> open_csv_rows(const fs::path& path, const TableFormat& format);
/// Null unless the columns are lined up with spaces.
std::unique_ptr<RowSource> open_aligned_rows(const fs::path& path, const TableFormat& format);
std::unique_ptr<RowSource> open_json_rows(const fs::path& path, const TableFormat& format);
std::unique_ptr<RowSource> open_parquet_rows(const fs::path& path, const TableFormat& format);
std::unique_ptr<RowSource> open_xlsx_rows(const fs::path& path, const TableFormat& format);

}  // namespace trainctl
