#include "text/tokenizer/pattern.h"

#include <oniguruma.h>

#include <array>
#include <memory>

#include "base/error.h"
#include "text/unicode.h"

namespace trainctl {
namespace {

const OnigUChar* onig_bytes(std::string_view text) { return reinterpret_cast<const OnigUChar*>(text.data()); }

std::string message_for(int code, OnigErrorInfo* details = nullptr) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> message{};
  return {message.begin(), message.begin() + onig_error_code_to_str(message.data(), code, details)};
}

}  // namespace

Pattern::Pattern(std::string_view text, bool is_literal) {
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

Pattern::~Pattern() { onig_free(regex_); }

std::optional<std::string_view> Pattern::find(std::string_view text, std::size_t from) const {
  thread_local const std::unique_ptr<OnigRegion, void (*)(OnigRegion*)> region(
      onig_region_new(), [](OnigRegion* used) { onig_region_free(used, 1); });
  const OnigUChar* end = onig_bytes(text) + text.size();
  const int start =
      onig_search(regex_, onig_bytes(text), end, onig_bytes(text) + from, end, region.get(), ONIG_OPTION_NONE);
  if (start == ONIG_MISMATCH) return std::nullopt;
  if (start < 0) {
    throw Error(ExitCode::bad_data, "tokenizer: its pattern fails on this text (", message_for(start),
                "); use another tokenizer");
  }
  return text.substr(static_cast<std::size_t>(start), static_cast<std::size_t>(region->end[0] - start));
}

void Pattern::for_each_match(std::string_view text, const std::function<void(std::string_view)>& action) const {
  std::size_t last_end = std::string_view::npos;
  for (std::size_t from = 0; from <= text.size();) {
    const std::optional<std::string_view> match = find(text, from);
    if (!match) return;
    from = static_cast<std::size_t>(match->end() - text.begin());
    if (from != last_end) action(*match);
    last_end = from;
    if (match->empty()) from += from < text.size() ? first_character(text.substr(from)).bytes.size() : 1;
  }
}

}  // namespace trainctl
