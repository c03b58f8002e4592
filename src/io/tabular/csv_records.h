#pragma once

#include <deque>

#include "io/tabular/row_source.h"
#include "io/text_stream.h"

namespace trainctl {

/// Splits delimited text into records. Quotes work as in RFC 4180; one that cannot be such a quote is a plain letter.
class CsvRecords {
 public:
  CsvRecords(const fs::path& path, const std::optional<std::string>& encoding, char delimiter)
      : path_(path), text_(path, encoding), delimiter_(delimiter) {}

  /// Reads the next record in which some field has text. False after the last.
  bool next(std::vector<TableCell>& fields);

  /// Where that record starts, from 1.
  std::int64_t line() const { return line_; }
  /// How many that had fields, but no text, have been passed over.
  std::int64_t empty_records() const { return empty_records_; }

 private:
  enum class Quoted : std::uint8_t { yes, no, unfinished };

  bool split_record(std::vector<TableCell>& fields);
  Quoted take_quoted(std::string_view& rest, std::string_view& field);
  bool is_among_whole_lines(std::string_view rest) const;
  bool is_padding(char letter) const { return letter == ' ' || (letter == '\t' && delimiter_ != '\t'); }

  fs::path path_;
  TextStream text_;
  char delimiter_;
  std::deque<std::string> unescaped_;
  std::int64_t line_ = 0;
  std::int64_t lines_done_ = 0;
  std::int64_t empty_records_ = 0;
  bool had_quotes_ = false;
  std::ptrdiff_t last_delimiters_ = 0;
};

}  // namespace trainctl
