#include "io/files/text_stream.h"

#include <utility>

namespace trainctl {

namespace {

constexpr std::size_t block_size = 1U << 18U;

/// Once a row is long, room for the longest spares the copies that growing by steps would leave behind.
void append_to_row(std::string& row, std::string_view more) {
  constexpr std::size_t long_row = 4 * block_size;
  if (row.size() > long_row) row.reserve(one_row.bytes() + (2 * block_size));
  row += more;
}

}  // namespace

TextStream::TextStream(const fs::path& path, const std::optional<std::string>& encoding,
                       const std::optional<std::string>& code_page)
    : path_(path), source_(path), decoder_(path, encoding, code_page) {}

bool TextStream::extend() {
  text_.erase(0, std::exchange(consumed_, 0));
  const std::size_t before = text_.size();
  // Doubling the window keeps the cost of a long record linear.
  while (text_.size() <= 2 * before) {
    const std::string chunk = next_chunk();
    if (chunk.empty()) {
      if (!unfinished_line_.empty()) text_ += std::exchange(unfinished_line_, {}) + '\n';
      break;
    }
    const std::size_t whole = chunk.rfind('\n') + 1;
    if (whole > 0) {
      text_ += std::exchange(unfinished_line_, {});
      text_.append(chunk, 0, whole);
    }
    one_row.require(unfinished_line_.size() + chunk.size() - whole, path_);
    append_to_row(unfinished_line_, std::string_view(chunk).substr(whole));
  }
  return text_.size() > before;
}

bool TextStream::extend_anywhere() {
  text_.erase(0, std::exchange(consumed_, 0));
  const std::size_t before = text_.size();
  const std::size_t enough = std::min(2 * before, std::max(before, one_row.bytes()));
  while (text_.size() <= enough) {
    const std::string chunk = next_chunk();
    if (chunk.empty()) break;
    append_to_row(text_, chunk);
  }
  return text_.size() > before;
}

std::string TextStream::next_chunk() {
  std::string chunk;
  while (chunk.empty() && !is_at_end_) {
    const std::string block = next_block();
    is_at_end_ = block.size() < block_size;
    chunk = decoder_.decode(block, is_at_end_);
  }
  return chunk;
}

/// Another thread reads and unpacks the block after it meanwhile.
std::string TextStream::next_block() {
  std::string block = ahead_.valid() ? ahead_.get() : source_.take(block_size);
  if (block.size() == block_size) ahead_ = std::async(std::launch::async, [this] { return source_.take(block_size); });
  return block;
}

}  // namespace trainctl
