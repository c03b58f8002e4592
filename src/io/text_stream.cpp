#include "io/text_stream.h"

#include <iconv.h>
#include <simdjson.h>

#include <algorithm>
#include <utility>

#include "base/encoding.h"
#include "io/size_limit.h"

namespace trainctl {

namespace {

constexpr std::size_t block_size = 1U << 18U;
constexpr SizeLimit one_line{"a line", 1024, "write each row on a line of its own"};

/// Empty for an encoding of single bytes, or UTF-8.
std::string wide_encoding(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.starts_with("\xff\xfe\0\0"sv)) return "UTF-32LE";
  if (start.starts_with("\0\0\xfe\xff"sv)) return "UTF-32BE";
  if (start.size() < 2) return "";
  if (start.starts_with("\xff\xfe") || start[1] == 0) return "UTF-16LE";
  return start.starts_with("\xfe\xff") || start[0] == 0 ? "UTF-16BE" : "";
}

void unify_line_ends(std::string& text) {
  std::size_t length = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = std::min(text.find('\r', at), text.size());
    std::char_traits<char>::move(text.data() + length, text.data() + at, end - at);
    length += end - at;
    if (end < text.size() && text[end + 1] != '\n') text[length++] = '\n';
    at = end + 1;
  }
  text.resize(length);
}

/// Line by line, because a file that was put together from several may have both encodings.
std::string repaired(const std::string& text) {
  std::vector<std::string> lines = split(text, "\n");
  for (std::string& line : lines) {
    if (!simdjson::validate_utf8(line)) line = from_windows_1252(line);
  }
  return join(lines, "\n");
}

}  // namespace

TextStream::TextStream(const fs::path& path, const std::optional<std::string>& encoding)
    : path_(path),
      source_(path),
      converter_(nullptr, [](void* converter) { return iconv_close(converter); }),
      unconverted_(source_.take(4)) {
  const std::string name = encoding.value_or(wide_encoding(unconverted_));
  if (name.empty()) return;
  iconv_t converter = iconv_open("UTF-8", name.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    throw BadKey("encoding", name, " is not known; write a name such as windows-1251 or shift_jis");
  }
  converter_.reset(converter);
}

bool TextStream::extend() {
  text_.erase(0, std::exchange(consumed_, 0));
  std::size_t end = std::string::npos;
  // Growing by the window's own size keeps the cost of a long record linear.
  const auto step = [&] {
    return std::max({block_size, text_.size(), std::min(unfinished_line_.size(), one_line.bytes() / 4)});
  };
  while (end == std::string::npos && read_more(step())) {
    // A carriage return at the very end may be half of a pair.
    end = unfinished_line_.find_last_of("\r\n", unfinished_line_.size() - (unfinished_line_.ends_with('\r') ? 2 : 1));
    if (end == std::string::npos) one_line.require(unfinished_line_.size(), path_);
  }
  if (unfinished_line_.empty()) return false;
  text_ += take_decoded(end == std::string::npos ? unfinished_line_.size() : end + 1);
  if (!text_.ends_with('\n')) text_ += '\n';
  return true;
}

std::string TextStream::next_stretch() {
  std::string stretch;
  while (stretch.empty() && read_more(block_size)) {
    // What is held back may be half of a letter, or of a line end.
    std::size_t length = unfinished_line_.size() - std::min<std::size_t>(unfinished_line_.size(), 1);
    for (int back = 0; back < 3 && length > 0 && (static_cast<unsigned char>(unfinished_line_[length]) & 0xc0U) == 0x80;
         ++back) {
      --length;
    }
    if (length > 0 && unfinished_line_[length - 1] == '\r') --length;
    stretch = take_decoded(length);
  }
  return stretch.empty() ? take_decoded(unfinished_line_.size()) : stretch;
}

std::string TextStream::take_decoded(std::size_t length) {
  std::string lines = unfinished_line_.substr(0, length);
  unfinished_line_.erase(0, length);
  constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
  if (lines.find(byte_order_mark) != std::string::npos) lines = replace_all(lines, byte_order_mark, "");
  unify_line_ends(lines);
  return simdjson::validate_utf8(lines) ? lines : repaired(lines);
}

/// Another thread reads and unpacks the block after it meanwhile.
std::string TextStream::next_block() {
  std::string block = ahead_.valid() ? ahead_.get() : source_.take(block_size);
  if (block.size() == block_size) ahead_ = std::async(std::launch::async, [this] { return source_.take(block_size); });
  return block;
}

bool TextStream::read_more(std::size_t size) {
  const std::size_t before = unconverted_.size();
  for (std::string block; unconverted_.size() < before + size && !(block = next_block()).empty();) {
    unconverted_ += block;
  }
  if (unconverted_.empty()) return false;
  if (converter_) {
    convert(unconverted_.size() == before);
  } else {
    unfinished_line_ += unconverted_;
    unconverted_.clear();
  }
  return true;
}

void TextStream::convert(bool is_last) {
  std::string converted(4 * unconverted_.size(), 0);
  char* in = unconverted_.data();
  char* out = converted.data();
  std::size_t in_left = unconverted_.size();
  std::size_t out_left = converted.size();
  // EINVAL is a letter cut in two, whose rest comes with the next block.
  if (iconv(converter_.get(), &in, &in_left, &out, &out_left) == static_cast<std::size_t>(-1) &&
      (errno != EINVAL || is_last)) {
    throw Error(ExitCode::bad_data, path_, ": is not valid text in its encoding; set `encoding`, or save it as UTF-8");
  }
  unfinished_line_.append(converted.data(), out);
  unconverted_.erase(0, unconverted_.size() - in_left);
}

}  // namespace trainctl
