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

  PipePortions(const fs::path& pipe, Records records);
  PipePortions(PipePortions&&) = delete;
  ~PipePortions();

  /// Waits for the next portion and writes it to `sink`. Returns its number of lines. What is no plain text comes as
  /// one portion.
  std::int64_t write_next(ByteSink& sink);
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

  // How far the current record has got.
  char first_sign_ = 0;  ///< Of the whole input.
  char previous_ = '\n';
  bool is_quoted_ = false;
  bool is_escaped_ = false;
  int open_braces_ = 0;
};

}  // namespace trainctl
