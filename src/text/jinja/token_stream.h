#pragma once

#include <algorithm>

#include "base/error.h"
#include "text/jinja/lexer.h"

namespace trainctl::jinja {

/// The parsers' place among the tokens. It keeps `line` at the current one, for errors.
class TokenStream {
 public:
  TokenStream(std::vector<Token> tokens, int& line) : tokens_(std::move(tokens)), line_(line) { line_ = peek().line; }

  const Token& peek(std::size_t ahead = 0) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }
  int line() const { return line_; }

  const Token& next() {
    const Token& token = peek();
    ++at_;
    line_ = peek().line;
    return token;
  }

  bool is_at(Token::Kind kind) const { return peek().kind == kind; }
  /// Whether that name or symbol comes.
  bool is_at(std::string_view word, std::size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::Kind::name || token.kind == Token::Kind::symbol) && token.text == word;
  }

  bool skip(std::string_view word) {
    if (!is_at(word)) return false;
    next();
    return true;
  }

  void expect(std::string_view word) {
    if (!skip(word)) refuse(cat('`', word, '`'));
  }

  const std::string& expect_name() {
    if (!is_at(Token::Kind::name)) refuse("a name");
    return next().text;
  }

  void expect_tag_end() {
    if (!is_at(Token::Kind::tag_end)) refuse("the end of the tag");
    next();
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    switch (peek().kind) {
      case Token::Kind::end: throw BadValue("expected ", expected, ", got the end of the template");
      case Token::Kind::tag_end: throw BadValue("expected ", expected, ", got the end of the tag");
      case Token::Kind::string: throw BadValue("expected ", expected, ", got a string");
      default: throw BadValue("expected ", expected, ", got `", peek().text.substr(0, 60), '`');
    }
  }

 private:
  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int& line_;
};

}  // namespace trainctl::jinja
