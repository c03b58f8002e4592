#include "text/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/jinja/python_strings.h"
#include "text/unicode.h"

namespace trainctl::jinja {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

bool is_in_name(char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') || byte == '_' || is_digit(byte);
}

/// Takes up to `most` digits off `text`, and gives the character with that number.
std::string take_numbered_character(std::string_view& text, std::size_t most, int base) {
  const std::string_view digits = text.substr(0, most);
  std::uint32_t code = 0;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr;
  const auto count = static_cast<std::size_t>(end - digits.data());
  if ((base == 16 && count < most) || code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) {
    throw BadValue("an escape in a string names no character");
  }
  text.remove_prefix(count);
  return utf8_of(code);
}

/// Takes one of Python's escapes off `text`, which starts after the backslash.
std::string take_escape(std::string_view& text) {
  constexpr std::string_view letters = "\\'\"abfnrtv";
  constexpr std::string_view meanings = "\\'\"\a\b\f\n\r\t\v";
  const char letter = text[0];
  if (letter >= '0' && letter <= '7') return take_numbered_character(text, 3, 8);
  if (letter == 'N' || static_cast<unsigned char>(letter) >= 0x80) {
    throw BadValue("the escape \\", first_character(text).bytes, " is not implemented");
  }
  text.remove_prefix(1);
  switch (letter) {
    case '\n': return "";
    case 'x': return take_numbered_character(text, 2, 16);
    case 'u': return take_numbered_character(text, 4, 16);
    case 'U': return take_numbered_character(text, 8, 16);
    default: break;
  }
  const std::size_t known = letters.find(letter);
  return known == std::string_view::npos ? std::string{'\\', letter} : std::string{meanings[known]};
}

class Lexer {
 public:
  Lexer(std::string_view source, int& line) : source_(source), rest_(source), line_(line) {}

  std::vector<Token> run() {
    while (!rest_.empty()) read_data_and_tag();
    add(Token::Kind::end, "");
    return std::move(tokens_);
  }

 private:
  void add(Token::Kind kind, std::string_view text) { tokens_.push_back({kind, std::string(text), line_}); }

  std::string_view take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool skip(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    take(text.size());
    return true;
  }

  void skip_space() { take(rest_.size() - stripped(rest_, Side::left).size()); }

  /// Zero beyond the ends of the source.
  char at(std::size_t offset) const { return offset < rest_.size() ? rest_[offset] : '\0'; }
  char previous() const { return rest_.size() < source_.size() ? source_[source_.size() - rest_.size() - 1] : '\0'; }

  std::size_t next_tag() const {
    std::size_t start = rest_.find('{');
    while (start != std::string_view::npos && at(start + 1) != '{' && at(start + 1) != '%' && at(start + 1) != '#') {
      start = rest_.find('{', start + 1);
    }
    return std::min(start, rest_.size());
  }

  /// Without the white space that is alone on its last line.
  std::string_view without_margin(std::string_view data) const {
    const std::size_t line_start = data.rfind('\n') + 1;
    const bool starts_line = line_start > 0 || previous() == '\n' || rest_.size() == source_.size();
    return starts_line && stripped(data.substr(line_start), Side::left).empty() ? data.substr(0, line_start) : data;
  }

  void read_data_and_tag() {
    const std::size_t start = next_tag();
    const char kind = at(start + 1);
    const char sign = at(start + 2);
    std::string_view data = rest_.substr(0, start);
    if (sign == '-') {
      data = stripped(data, Side::right);
    } else if (sign != '+' && (kind == '%' || kind == '#')) {
      data = without_margin(data);
    }
    if (!data.empty()) add(Token::Kind::data, data);
    take(start + (sign == '-' || sign == '+' ? 3 : 2));
    if (kind == '#') skip_comment();
    if (kind == '%' || kind == '{') read_tag(kind == '%');
  }

  void skip_comment() {
    std::size_t end = rest_.find("#}");
    if (end == std::string_view::npos) throw BadValue("a comment is not closed");
    if (end > 0 && (at(end - 1) == '-' || at(end - 1) == '+')) --end;
    take(end);
    skip_tag_end("#}");
  }

  bool skip_tag_end(std::string_view end) {
    const bool is_block = end != "}}";
    const char sign = at(0) == '-' || (at(0) == '+' && is_block) ? at(0) : '\0';
    const std::size_t sign_size = sign == '\0' ? 0 : 1;
    if (!rest_.substr(sign_size).starts_with(end)) return false;
    take(sign_size + end.size());
    if (sign == '-') skip_space();
    if (sign == '\0' && is_block) skip("\n");
    return true;
  }

  void read_tag(bool is_block) {
    add(is_block ? Token::Kind::block_begin : Token::Kind::print_begin, "");
    open_brackets_ = 0;
    for (skip_space(); !rest_.empty(); skip_space()) {
      const int line = line_;
      if (open_brackets_ <= 0 && skip_tag_end(is_block ? "%}" : "}}")) {
        tokens_.push_back({Token::Kind::tag_end, "", line});
        return;
      }
      read_token();
    }
    throw BadValue("a tag is not closed");
  }

  void read_token() {
    if (is_digit(at(0))) return read_number();
    if (at(0) == '\'' || at(0) == '"') return read_string();
    if (is_in_name(at(0))) {
      const auto size = static_cast<std::size_t>(std::ranges::find_if_not(rest_, is_in_name) - rest_.begin());
      return add(Token::Kind::name, take(size));
    }
    if (is_among(rest_.substr(0, 2), {"//", "**", "==", "!=", "<=", ">="})) return add(Token::Kind::symbol, take(2));
    const auto is_one_of = [&](std::string_view symbols) { return symbols.find(at(0)) != std::string_view::npos; };
    if (!is_one_of("+-*/%~<>=.:|,([{}])")) throw BadValue("unexpected ", in_quotes(first_character(rest_).bytes));
    if (is_one_of("([{")) ++open_brackets_;
    if (is_one_of(")]}")) --open_brackets_;
    add(Token::Kind::symbol, take(1));
  }

  void read_number() {
    const auto digits_end = [&](std::size_t from) {
      return std::min(rest_.find_first_not_of(decimal_digits, from), rest_.size());
    };
    const std::size_t whole = digits_end(0);
    std::size_t end = whole;
    // After a dot it is an index, as in `rows.0.1`.
    if (previous() != '.') {
      if (at(end) == '.' && is_digit(at(end + 1))) end = digits_end(end + 1);
      const std::size_t exponent = end + (at(end + 1) == '-' || at(end + 1) == '+' ? 2 : 1);
      if ((at(end) == 'e' || at(end) == 'E') && is_digit(at(exponent))) end = digits_end(exponent);
    }
    if (is_in_name(at(end)) || (end == whole && whole > 1 && at(0) == '0')) {
      throw BadValue("this form of number is not implemented");
    }
    add(end == whole ? Token::Kind::integer : Token::Kind::real, take(end));
  }

  void read_string() {
    const char quote = at(0);
    std::string text;
    std::string_view rest = rest_.substr(1);
    while (!rest.starts_with(quote)) {
      if (rest.size() < 2) throw BadValue("a string is not closed");
      const char byte = rest[0];
      rest.remove_prefix(1);
      text += byte == '\\' ? take_escape(rest) : std::string{byte};
    }
    add(Token::Kind::string, text);
    take(rest_.size() - rest.size() + 1);
  }

  std::string_view source_;
  std::string_view rest_;
  int& line_;
  int open_brackets_ = 0;
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source, int& line) {
  std::string text = replace_all(replace_all(source, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();
  line = 1;
  for_each_character(text, [&](const Character& character) {
    if (character.code >= 0x80 && character.bytes.size() == 1) throw BadValue("it is not UTF-8");
    if (character.code == '\n') ++line;
  });
  line = 1;
  return Lexer(text, line).run();
}

}  // namespace trainctl::jinja
