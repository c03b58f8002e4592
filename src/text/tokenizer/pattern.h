#pragma once

#include <functional>
#include <optional>
#include <string_view>

struct re_pattern_buffer;

namespace trainctl {

/// A regular expression in Oniguruma's syntax, as in tokenizer.json. It may be used from several threads.
class Pattern {
 public:
  /// Throws BadValue if `text` is not valid.
  Pattern(std::string_view text, bool is_literal);
  Pattern(Pattern&&) = delete;
  ~Pattern();

  /// The first match that starts at `from` or later.
  std::optional<std::string_view> find(std::string_view text, std::size_t from) const;

  /// Matches do not overlap, and an empty one does not follow another directly.
  void for_each_match(std::string_view text, const std::function<void(std::string_view match)>& action) const;

 private:
  re_pattern_buffer* regex_ = nullptr;
};

}  // namespace trainctl
