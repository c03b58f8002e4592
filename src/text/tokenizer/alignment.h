#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace trainctl {

/// Bytes of a text.
struct TextSpan {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// `part` is a view into `whole`.
inline TextSpan span_within(std::string_view whole, std::string_view part) {
  const auto begin = static_cast<std::size_t>(part.data() - whole.data());
  return {begin, begin + part.size()};
}

/// The way back from a text that a tokenizer's stage has made to the text that it was given. Only the changes are
/// kept: what lies between them was copied.
class Alignment {
 public:
  /// Each byte of `result` stands for all of `source`. Changes come in the order of the text.
  void add(TextSpan source, TextSpan result) { changes_.push_back({source, result}); }

  TextSpan source_of(TextSpan result) const;

 private:
  struct Change {
    TextSpan source;
    TextSpan result;
  };

  TextSpan source_of_byte(std::size_t at) const;

  std::vector<Change> changes_;
};

/// Makes a copy of a text with some parts replaced. It notes the changes in `alignment`, unless that is null.
class Rewriter {
 public:
  Rewriter(std::string_view text, Alignment* alignment) : text_(text), alignment_(alignment) {}

  /// `part` is a view into the text, after those that were replaced before.
  void replace(std::string_view part, std::string_view replacement);
  std::string finish();

 private:
  std::string_view text_;
  Alignment* alignment_;
  std::size_t done_ = 0;
  std::string result_;
};

}  // namespace trainctl
