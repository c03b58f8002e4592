#pragma once

#include <cstdint>
#include <string>

#include "base/files.h"

namespace trainctl {

/// Cuts what comes down a pipe into portions of whole records, as soon as they have arrived.
class PipePortions {
 public:
  /// Where a portion may end. A table's rows are lines, unless quotes or JSON's braces are still open.
  enum class Records : std::uint8_t { lines, rows, none };

  /// About so many bytes of a portion are handed back.
  static constexpr std::size_t start_size = 1U << 14U;

  struct Portion {
    std::int64_t lines = 0;
    std::string start;  ///< Its first records.
    bool is_all_in_start = false;
  };

  PipePortions(const fs::path& pipe, Records records);
  PipePortions(PipePortions&&) = delete;
  ~PipePortions();

  /// Before the first portion: waits for a line, and leaves it in the pipe. Empty unless it is plain text.
  std::string_view first_line();
  /// Before the first portion: takes the lines for a table's rows.
  void expect_rows();

  /// Waits for the next portion and writes it to `sink`. What is no plain text comes as one portion.
  Portion write_next(ByteSink& sink);
  /// Waits until there is more. False at the end.
  bool has_next();

 private:
  /// False if nothing came within that time, or the pipe has ended.
  bool receive(int milliseconds);
  void find_end_of_records();
  bool ends_record(char byte);

  fs::path pipe_;
  Records records_;
  int descriptor_;
  bool has_ended_ = false;
  bool is_first_portion_ = true;
  std::string received_;
  std::size_t scanned_ = 0;
  std::size_t whole_ = 0;  ///< The length of the whole records in `received_`.
  std::size_t start_ = 0;  ///< The same, up to `start_size` and the end of that record.

  // How far the current record has got.
  char first_sign_ = 0;  ///< Of the whole input.
  char previous_ = '\n';
  bool is_quoted_ = false;
  bool is_escaped_ = false;
  int open_braces_ = 0;
};

/// As readers of text count them: CR, LF and CRLF each end one.
std::int64_t count_lines(std::string_view text);

}  // namespace trainctl
