#pragma once

#include "text/jinja/value.h"

namespace trainctl::jinja {

struct Program;

struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;
};

struct Output {
  Text text;
  /// Where `transformers` takes each `{% generation %}` block to be.
  std::vector<ByteRange> generated;
  /// Whether one is in fact elsewhere, as can happen to a block within a macro.
  bool has_misplaced_generation = false;
};

/// The subset of Jinja that chat templates use, set up as in `transformers`. It gives what Jinja would give, or throws
/// a BadValue that starts with the line. It may be used from several threads.
class Template {
 public:
  explicit Template(std::string_view source);

  bool has_generation_blocks() const;
  Output render(const Variables& variables) const;

 private:
  std::shared_ptr<const Program> program_;
};

}  // namespace trainctl::jinja
