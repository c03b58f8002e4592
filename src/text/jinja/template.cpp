#include "text/jinja/template.h"

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/interpreter.h"
#include "text/jinja/parser.h"
#include "text/jinja/scopes.h"

namespace trainctl::jinja {
namespace {

auto with_line_in_errors(const auto& work) {
  int line = 1;
  try {
    return work(line);
  } catch (const BadValue& error) {
    throw BadValue("line ", line, ": ", error.what());
  }
}

}  // namespace

Template::Template(std::string_view source) {
  program_ = with_line_in_errors([&](int& line) {
    if (source.size() > largest_source) throw BadValue("it has more than ", with_commas(largest_source), " bytes");
    auto program = std::make_shared<Program>(parse(source, line));
    resolve_variables(*program, line);
    return program;
  });
}

bool Template::has_generation_blocks() const { return program_->has_generation_blocks; }

Output Template::render(const Variables& variables) const {
  return with_line_in_errors([&](int& line) {
    const Budget budget;
    return run(*program_, variables, line);
  });
}

}  // namespace trainctl::jinja
