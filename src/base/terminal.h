#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/stopwatch.h"

namespace trainctl {

enum class Stream : std::uint8_t { out, err };

/// Prints one line, from any thread, above the progress bar if there is one. A terminal gets it `printable`.
void print_line(Stream stream, std::string_view line);

/// Hears every line that is printed for as long as it lives, one at a time. It must not print.
class LineListener {
 public:
  using Function = std::function<void(Stream, std::string_view)>;

  explicit LineListener(Function function);
  LineListener(LineListener&&) = delete;
  ~LineListener();

 private:
  Function function_;
};

/// `1:05` or `2:01:05`.
std::string clock_text(double seconds);

/// A bar on the last line of a terminal. Off a terminal it prints a plain line now and then, for batch-job logs.
class ProgressLine {
 public:
  explicit ProgressLine(Stream stream);
  ProgressLine(ProgressLine&&) = delete;
  ~ProgressLine();

  /// Whether it is time for another `show`. Cheap enough to ask at every step.
  bool is_due() const { return since_shown_.seconds() >= period_; }
  void show(std::string_view title, double fraction, std::string_view details);
  void clear() const;

 private:
  Stream stream_;
  bool on_terminal_;
  double period_;
  Stopwatch since_shown_;
};

}  // namespace trainctl
