#include "text/tokenizer/pre_tokenizers.h"

#include <algorithm>
#include <utility>

#include "text/unicode.h"

namespace trainctl {
namespace {

/// Passes matches on, with the gaps before them.
class Cutter {
 public:
  Cutter(std::string_view text, KeptPieces kept, const PieceSink& sink) : rest_(text), kept_(kept), sink_(sink) {}

  void take(std::string_view match) {
    // A merged match leaves one cut, at its other end.
    if (kept_.merged == KeptPieces::Merged::previous) match.remove_prefix(match.size());
    if (kept_.merged == KeptPieces::Merged::next) match.remove_suffix(match.size());
    const std::string_view gap(rest_.begin(), match.begin());
    if (kept_.gaps && !gap.empty()) sink_(gap);
    if (kept_.matches && !match.empty()) sink_(match);
    rest_.remove_prefix(gap.size() + match.size());
  }
  void finish() { take(rest_.substr(rest_.size())); }

 private:
  std::string_view rest_;
  KeptPieces kept_;
  const PieceSink& sink_;
};

/// The length of the word of ASCII letters at the start, with a space before it. 0 for anything else.
std::size_t plain_word_length(std::string_view text) {
  const std::size_t start = text[0] == ' ' ? 1 : 0;
  std::size_t end = start;
  const auto is_letter = [](char byte) { return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z'); };
  while (end < text.size() && is_letter(text[end])) ++end;
  return end > start && (end == text.size() || static_cast<unsigned char>(text[end]) < 0x80) ? end : 0;
}

}  // namespace

PreTokenizer split_by_pattern(std::shared_ptr<const Pattern> pattern, KeptPieces kept) {
  return [pattern = std::move(pattern), kept](std::string_view text, const PieceSink& sink) {
    Cutter cutter(text, kept, sink);
    pattern->for_each_match(text, [&](std::string_view match) { cutter.take(match); });
    cutter.finish();
  };
}

PreTokenizer split_by_character(bool (*is_match)(char32_t), KeptPieces kept, bool joins_runs) {
  return [=](std::string_view text, const PieceSink& sink) {
    Cutter cutter(text, kept, sink);
    std::string_view run = text.substr(0, 0);
    for_each_character(text, [&](const Character& character) {
      if (!is_match(character.code)) return;
      if (joins_runs && run.end() == character.bytes.begin()) {
        run = {run.begin(), character.bytes.end()};
      } else {
        cutter.take(std::exchange(run, character.bytes));
      }
    });
    cutter.take(run);
    cutter.finish();
  };
}

PreTokenizer split_as_gpt2() {
  constexpr std::string_view pattern = R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  return [compiled = std::make_shared<Pattern>(pattern, false)](std::string_view text, const PieceSink& sink) {
    // Every letter matches, so there are no gaps. Most words are found much faster without the pattern.
    while (!text.empty()) {
      std::size_t length = plain_word_length(text);
      if (length == 0) length = std::max<std::size_t>(compiled->find(text, 0).value_or("").size(), 1);
      sink(text.substr(0, length));
      text.remove_prefix(length);
    }
  };
}

TextRewrite add_prefix_space(std::string mark) {
  return [mark = std::move(mark)](std::string_view text, Alignment* alignment) {
    return with_prefix(text, text.starts_with(' ') || text.starts_with(mark) ? "" : " ", alignment);
  };
}

TextRewrite replace_spaces(std::string mark) {
  return [mark = std::move(mark)](std::string_view text, Alignment* alignment) {
    Rewriter result(text, alignment);
    for (std::size_t at = text.find(' '); at != std::string_view::npos; at = text.find(' ', at + 1)) {
      result.replace(text.substr(at, 1), mark);
    }
    return result.finish();
  };
}

}  // namespace trainctl
