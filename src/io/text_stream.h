#pragma once

#include <future>
#include <memory>
#include <optional>

#include "io/gzip.h"

namespace trainctl {

/// A text file, gzipped or not, as UTF-8 with LF line ends. It holds a few whole lines at a time.
class TextStream {
 public:
  /// Without `encoding`, it reads UTF-8, UTF-16, UTF-32 and Windows-1252. Throws BadKey for an unknown one.
  TextStream(const fs::path& path, const std::optional<std::string>& encoding);

  /// What has been read and not yet consumed. It is empty, or ends in a newline.
  std::string_view window() const { return std::string_view(text_).substr(consumed_); }
  void consume(std::size_t count) { consumed_ += count; }

  /// Makes the window longer, which may move it. False at the end of the file.
  bool extend();

  /// In place of the window: the next stretch of the text, which need not end a line. Empty at the end of the file.
  std::string next_stretch();

 private:
  std::string take_decoded(std::size_t length);
  std::string next_block();
  bool read_more(std::size_t size);
  void convert(bool is_last);

  fs::path path_;
  GzipSource source_;
  std::unique_ptr<void, int (*)(void*)> converter_;
  std::string unconverted_;
  std::string unfinished_line_;
  std::string text_;
  std::size_t consumed_ = 0;
  std::future<std::string> ahead_;  // Last, so that its destructor waits while the rest still exists.
};

}  // namespace trainctl
