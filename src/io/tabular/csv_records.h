#pragma once

#include <deque>

#include "io/files/text_stream.h"
#include "io/tabular/row_source.h"

namespace trainctl {

/// Splits delimited text into records. Quotes work as in RFC 4180; one that cannot be such a quote is a plain
/// character. With the space for a delimiter, any run of spaces and tabs is one.
class CsvRecords {
 public:
  CsvRecords(const fs::path& path, const TableFormat& format, char delimiter)
      : path_(path), text_(path, format.encoding, format.code_page), delimiter_(delimiter) {}

  /// Which records without any text count: none; those with a delimiter or quotes; or blank lines too.
  enum class Empty : std::uint8_t { none, written, all };

  /// False after the last.
  bool next(std::vector<TableCell>& fields, Empty counted = Empty::none);

  /// From now on a field keeps its outer spaces. One without quotes does not if the records so far were padded.
  void keep_spaces() { keeps_spaces_ = true; }

  /// Where that record starts, from 1.
  std::int64_t line() const { return line_; }

 private:
  enum class Quoted : std::uint8_t { yes, no, unfinished };

  bool split_record(std::vector<TableCell>& fields);
  std::string_view text_of(std::string_view field, bool is_quoted);
  Quoted take_quoted(std::string_view& rest, std::string_view& field);
  bool is_among_whole_lines(std::string_view rest) const;
  bool is_delimiter(char character) const {
    return character == delimiter_ || (character == '\t' && delimiter_ == ' ');
  }
  bool is_padding(char character) const { return character == ' ' || (character == '\t' && delimiter_ != '\t'); }

  fs::path path_;
  TextStream text_;
  char delimiter_;
  std::deque<std::string> unescaped_;
  std::int64_t line_ = 0;
  std::int64_t lines_done_ = 0;
  bool had_quotes_ = false;
  bool keeps_spaces_ = false;
  bool is_padded_ = false;
  std::ptrdiff_t last_delimiters_ = 0;
};

}  // namespace trainctl
