#include "text/jinja/parser.h"

#include "text/jinja/budget.h"
#include "text/jinja/expression_parser.h"

namespace trainctl::jinja {
namespace {

class StatementParser {
 public:
  explicit StatementParser(TokenStream& tokens) : tokens_(tokens), expressions_(tokens) {}

  Program program() {
    program_.body = block_until({}, Within::top_level);
    return std::move(program_);
  }

 private:
  using Kind = Statement::Kind;
  /// The innermost block other than an `if`.
  enum class Within : std::uint8_t { top_level, loop, other };

  /// It stops before the name of the tag that ends it.
  Block block_until(std::initializer_list<std::string_view> ends, Within within) {
    const DepthGuard guard(depth_, deepest_nesting);
    Block block;
    while (!tokens_.is_at(Token::Kind::end)) {
      const Token& token = tokens_.next();
      Statement statement{.line = token.line};
      if (token.kind == Token::Kind::data) {
        statement.expressions.push_back({.line = token.line, .value = Value::string(token.text)});
      } else if (token.kind == Token::Kind::print_begin) {
        statement.expressions.push_back(expressions_.expressions());
        tokens_.expect_tag_end();
      } else if (tokens_.is_at(Token::Kind::name) && is_among(tokens_.peek().text, ends)) {
        return block;
      } else {
        read_tag(statement, within);
        tokens_.expect_tag_end();
      }
      block.statements.push_back(std::move(statement));
    }
    if (ends.size() > 0) tokens_.refuse(cat('`', *ends.begin(), '`'));
    return block;
  }

  /// Adds the block that follows the current tag, and gives the name of the tag that ends it.
  std::string_view read_block(Statement& statement, std::initializer_list<std::string_view> ends, Within within) {
    tokens_.skip(":");
    tokens_.expect_tag_end();
    statement.blocks.push_back(block_until(ends, within));
    return tokens_.next().text;
  }

  void read_tag(Statement& statement, Within within) {
    if (tokens_.skip("if")) return read_branches(statement, within);
    if (tokens_.skip("for")) return read_loop(statement);
    if (tokens_.skip("set")) return read_assignment(statement);
    if (tokens_.skip("filter")) return read_capture(statement, false, "endfilter");
    if (tokens_.is_at("macro")) return read_macro(statement, within);
    if (tokens_.skip("generation")) {
      statement.kind = Kind::generation;
      program_.has_generation_blocks = true;
      read_block(statement, {"endgeneration"}, Within::other);
    } else if (tokens_.is_at("break") || tokens_.is_at("continue")) {
      if (within != Within::loop) throw BadValue('`', tokens_.peek().text, "` is not directly in a loop");
      statement.kind = tokens_.next().text == "break" ? Kind::break_loop : Kind::continue_loop;
    } else {
      const std::string name = tokens_.expect_name().substr(0, 60);
      const bool is_misplaced = name.starts_with("end") || name == "else" || name == "elif";
      throw BadValue("the tag `", name, is_misplaced ? "` ends no open block" : "` is not implemented");
    }
  }

  void read_branches(Statement& statement, Within within) {
    statement.kind = Kind::branch;
    std::string_view tag = "elif";
    while (tag == "elif") {
      statement.expressions.push_back(expressions_.expressions(false));
      tag = read_block(statement, {"endif", "elif", "else"}, within);
    }
    if (tag == "else") read_block(statement, {"endif"}, within);
  }

  void read_loop(Statement& statement) {
    statement.kind = Kind::loop;
    statement.target = expressions_.target(false);
    statement.parameters.push_back({.kind = Expression::Kind::variable, .value = Value::string("loop")});
    statement.parameters.push_back(*statement.target);
    tokens_.expect("in");
    statement.expressions.push_back(expressions_.expressions(false));
    if (tokens_.skip("if")) statement.expressions.push_back(expressions_.expression());
    if (tokens_.is_at("recursive")) throw BadValue("recursive loops are not implemented");
    if (read_block(statement, {"endfor", "else"}, Within::loop) == "else") {
      read_block(statement, {"endfor"}, Within::other);
    }
    statement.blocks.resize(3);
  }

  void read_assignment(Statement& statement) {
    statement.target = expressions_.target(true);
    if (!tokens_.skip("=")) return read_capture(statement, true, "endset");
    statement.kind = Kind::assignment;
    statement.expressions.push_back(expressions_.expressions());
  }

  void read_capture(Statement& statement, bool starts_with_bar, std::string_view end) {
    statement.kind = Kind::capture;
    statement.expressions.push_back(expressions_.block_filters(starts_with_bar));
    read_block(statement, {end}, Within::other);
  }

  void read_macro(Statement& statement, Within within) {
    if (within != Within::top_level) throw BadValue("a macro within a loop or another block is not implemented");
    tokens_.next();
    statement.kind = Kind::macro;
    statement.target = expressions_.variable();
    tokens_.expect("(");
    while (!tokens_.skip(")")) {
      if (!statement.parameters.empty()) tokens_.expect(",");
      statement.parameters.push_back(expressions_.variable());
      if (tokens_.is_at("=") || !statement.expressions.empty()) {
        tokens_.expect("=");
        statement.expressions.push_back(expressions_.expression());
      }
    }
    read_block(statement, {"endmacro"}, Within::other);
  }

  TokenStream& tokens_;
  ExpressionParser expressions_;
  Program program_;
  int depth_ = 0;
};

}  // namespace

Program parse(std::string_view source, int& line) {
  TokenStream tokens(tokenize(source, line), line);
  return StatementParser(tokens).program();
}

}  // namespace trainctl::jinja
