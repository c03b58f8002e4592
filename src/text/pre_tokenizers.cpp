#include "text/pre_tokenizers.h"

#include <oniguruma.h>

#include <array>
#include <memory>
#include <utility>

#include "base/error.h"
#include "text/unicode.h"

namespace trainctl {
namespace {

const OnigUChar* onig_bytes(std::string_view text) { return reinterpret_cast<const OnigUChar*>(text.data()); }

std::string message_for(int code, OnigErrorInfo* details = nullptr) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> message{};
  return {message.begin(), message.begin() + onig_error_code_to_str(message.data(), code, details)};
}

class Pattern {
 public:
  Pattern(std::string_view text, bool is_literal) {
    static const int is_started = [] {
      OnigEncoding encoding = ONIG_ENCODING_UTF8;
      return onig_initialize(&encoding, 1);
    }();
    (void)is_started;
    OnigErrorInfo details{};
    const int code = onig_new(&regex_, onig_bytes(text), onig_bytes(text) + text.size(), ONIG_OPTION_NONE,
                              ONIG_ENCODING_UTF8, is_literal ? ONIG_SYNTAX_ASIS : ONIG_SYNTAX_DEFAULT, &details);
    if (code != ONIG_NORMAL) throw BadValue("the pattern ", in_quotes(text), " (", message_for(code, &details), ")");
  }
  Pattern(Pattern&&) = delete;
  ~Pattern() { onig_free(regex_); }

  /// The first match that starts at `from` or later. Without one, an empty view at the end.
  std::string_view find(std::string_view text, std::size_t from) const {
    thread_local const std::unique_ptr<OnigRegion, void (*)(OnigRegion*)> region(
        onig_region_new(), [](OnigRegion* used) { onig_region_free(used, 1); });
    const OnigUChar* end = onig_bytes(text) + text.size();
    const int start =
        onig_search(regex_, onig_bytes(text), end, onig_bytes(text) + from, end, region.get(), ONIG_OPTION_NONE);
    if (start == ONIG_MISMATCH) return text.substr(text.size());
    if (start < 0) {
      throw Error(ExitCode::bad_data, "tokenizer: its pattern fails on this text (", message_for(start),
                  "); use another tokenizer");
    }
    return text.substr(static_cast<std::size_t>(start), static_cast<std::size_t>(region->end[0] - start));
  }

 private:
  OnigRegex regex_ = nullptr;
};

/// Passes matches on, with the gaps before them.
class Cutter {
 public:
  Cutter(std::string_view text, KeptPieces kept, const PieceSink& sink) : rest_(text), kept_(kept), sink_(sink) {}

  void take(std::string_view match) {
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

PreTokenizer split_by_pattern(const std::string& pattern, KeptPieces kept, bool is_literal) {
  return
      [compiled = std::make_shared<Pattern>(pattern, is_literal), kept](std::string_view text, const PieceSink& sink) {
        Cutter cutter(text, kept, sink);
        for (std::size_t from = 0; from < text.size();) {
          const std::string_view match = compiled->find(text, from);
          cutter.take(match);
          from = static_cast<std::size_t>(match.end() - text.begin());
          if (match.empty() && from < text.size()) from += first_character(text.substr(from)).bytes.size();
        }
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
      if (length == 0) length = std::max<std::size_t>(compiled->find(text, 0).size(), 1);
      sink(text.substr(0, length));
      text.remove_prefix(length);
    }
  };
}

}  // namespace trainctl
