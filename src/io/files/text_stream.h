#pragma once

#include <future>
#include <optional>

#include "base/encoding.h"
#include "io/files/gzip.h"
#include "io/files/size_limit.h"

namespace trainctl {

inline constexpr SizeLimit one_row{"a line or a row", 16, "write each row on a line of its own"};

/// A text file, gzipped or not, as UTF-8 with LF line ends. It holds a little of it at a time.
class TextStream {
 public:
  /// The encodings are TextDecoder's.
  TextStream(const fs::path& path, const std::optional<std::string>& encoding,
             const std::optional<std::string>& code_page = std::nullopt);

  /// What has been read and not yet consumed.
  std::string_view window() const { return std::string_view(text_).substr(consumed_); }
  void consume(std::size_t count) { consumed_ += count; }

  /// Adds whole lines to the window, which may move it. False at the end of the file.
  bool extend();
  /// The same, but the window need not end a line, so lines may have any length.
  bool extend_anywhere();

  /// In place of the window: the next chunk of the text, which need not end a line. Empty at the end of the file.
  std::string next_chunk();

 private:
  std::string next_block();

  fs::path path_;
  GzipSource source_;
  TextDecoder decoder_;
  bool is_at_end_ = false;
  std::string unfinished_line_;
  std::string text_;
  std::size_t consumed_ = 0;
  std::future<std::string> ahead_;  // Last, so that its destructor waits while the rest still exists.
};

}  // namespace trainctl
