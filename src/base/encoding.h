#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace trainctl {

bool is_utf8(std::string_view bytes);

/// Bytes that are not UTF-8 become U+FFFD.
std::string valid_utf8(std::string_view bytes);

/// Turns a user's text, block by block, into UTF-8 with LF line ends and no byte-order marks.
class TextDecoder {
 public:
  /// Without an `encoding`, libmagic names it. It cannot tell code pages apart, so its "8-bit text" is taken for
  /// `code_page`, by default Windows-1252. Throws BadKey for an unknown name. `place` is for errors of bad data.
  TextDecoder(std::string place, std::optional<std::string> encoding, const std::optional<std::string>& code_page);

  /// The end of `bytes` may be held back until the next call. The first call needs at least four, if there are.
  std::string decode(std::string_view bytes, bool is_last);

 private:
  using Converter = std::unique_ptr<void, int (*)(void*)>;

  static Converter converter_from(const std::string& encoding);
  std::string take_converted(bool is_last);
  std::string take_lines(bool is_last);
  [[noreturn]] void fail(std::string_view decoded) const;

  std::string place_;
  std::optional<std::string> encoding_;
  std::string code_page_;
  Converter converter_;  ///< For the whole file.
  std::string pending_;
  bool has_started_ = false;
  bool has_told_ = false;
  bool ended_in_return_ = false;
  std::int64_t lines_ = 0;
};

/// The same for a whole text.
std::string decode_text(std::string_view bytes, const std::string& place);

}  // namespace trainctl
