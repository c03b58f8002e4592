#pragma once

#include <string>
#include <string_view>

#include "base/files.h"
#include "base/text.h"

namespace trainctl {

/// UTF-8 text that a terminal shows and does not obey. Control characters but newline and tab become JSON's escapes.
inline std::string printable(std::string_view text) {
  std::string shown;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_upper_control = text[at] == '\xc2' && at + 1 < text.size() && (text[at + 1] & 0xe0) == 0x80;
    if (is_upper_control) ++at;
    const auto code = static_cast<unsigned char>(text[at]);
    if (is_upper_control || code == 0x7f || (code < ' ' && code != '\n' && code != '\t')) {
      shown += "\\u" + hex(code).substr(12);
    } else {
      shown += text[at];
    }
  }
  return shown;
}

/// Passes text on, made printable if it goes to a terminal. A file or a pipe gets it as it is.
class GuardedOutput final : public ByteSink {
 public:
  GuardedOutput(ByteSink& sink, bool is_terminal) : sink_(sink), is_terminal_(is_terminal) {}

  void write(std::string_view text) override {
    if (is_terminal_) {
      sink_.write(printable(text));
    } else {
      sink_.write(text);
    }
  }

 private:
  ByteSink& sink_;
  bool is_terminal_;
};

}  // namespace trainctl
