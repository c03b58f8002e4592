#include "base/encoding.h"

#include <iconv.h>
#include <magic.h>
#include <simdjson.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/json_text.h"
#include "base/log.h"

namespace trainctl {
namespace {

/// Such as "utf-8", "utf-16le", "unknown-8bit" or "binary". Statistical detectors such as uchardet are no use here:
/// they take UTF-8 with few accents for a code page.
std::string encoding_of(std::string_view bytes) {
  thread_local const auto magic = [] {
    std::unique_ptr<magic_set, void (*)(magic_t)> opened(magic_open(MAGIC_MIME_ENCODING), magic_close);
    magic_load(opened.get(), "/dev/null");  // Encodings need no database.
    return opened;
  }();
  const char* name = magic_buffer(magic.get(), bytes.data(), bytes.size());
  return name != nullptr ? name : "binary";
}

/// Moves what it can from `bytes` to `text`. Returns 0, or why it stopped.
int convert(iconv_t converter, std::string& bytes, std::string& text) {
  std::string converted(4 * bytes.size(), 0);
  char* in = bytes.data();
  char* out = converted.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = converted.size();
  const int error = iconv(converter, &in, &in_left, &out, &out_left) == static_cast<std::size_t>(-1) ? errno : 0;
  text.append(converted.data(), out);
  bytes.erase(0, bytes.size() - in_left);
  return error;
}

/// After the last line end, or in a long line before the last character, which may be unfinished.
std::size_t end_of_whole_part(std::string_view bytes) {
  if (const std::size_t end = bytes.find_last_of("\r\n"); end != std::string_view::npos) return end + 1;
  std::size_t end = bytes.size() - std::min<std::size_t>(bytes.size(), 1);
  const auto is_continuation = [](unsigned char byte) { return (byte & 0xc0U) == 0x80; };
  for (int back = 0; back < 3 && end > 0 && is_continuation(bytes[end]); ++back) --end;
  return end;
}

/// Once for each file, which is read several times.
void tell_of_code_page(const std::string& place, const std::string& code_page, std::string_view line) {
  static std::mutex mutex;
  static std::set<std::string> told;
  const std::scoped_lock lock(mutex);
  if (!told.insert(place).second) return;
  const auto first = static_cast<std::size_t>(
      std::ranges::find_if(line, [](unsigned char byte) { return byte >= 0x80; }) - line.begin());
  const std::string_view start = line.substr(line.find_last_of(" ,;\t", first) + 1, 40);
  log::warning(place, ": is not UTF-8, so it is read as ", code_page, "; if ",
               in_quotes(valid_utf8(start.substr(0, start.find_first_of(",;\t\r\n")))), " looks wrong, set `encoding`");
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

}  // namespace

bool is_utf8(std::string_view bytes) { return simdjson::validate_utf8(bytes); }

std::string valid_utf8(std::string_view bytes) {
  return is_utf8(bytes) ? std::string(bytes) : OrderedJson::parse(compact_json(bytes)).get<std::string>();
}

TextDecoder::TextDecoder(std::string place, std::optional<std::string> encoding,
                         const std::optional<std::string>& code_page)
    : place_(std::move(place)),
      encoding_(std::move(encoding)),
      code_page_(code_page.value_or("windows-1252")),
      converter_(encoding_ ? converter_from(*encoding_) : Converter(nullptr, nullptr)) {}

TextDecoder::Converter TextDecoder::converter_from(const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    throw BadKey("encoding", encoding, " is not known; write a name such as windows-1251 or shift_jis");
  }
  return {converter, [](void* opened) { return iconv_close(opened); }};
}

std::string TextDecoder::decode(std::string_view bytes, bool is_last) {
  if (!std::exchange(has_started_, true) && !converter_) {
    const std::string name = encoding_of(bytes.substr(0, 64));
    if (name.starts_with("utf-16") || name.starts_with("utf-32")) converter_ = converter_from(name);
  }
  pending_ += bytes;
  std::string text = converter_ ? take_converted(is_last) : take_lines(is_last);
  constexpr std::string_view byte_order_mark = "\ufeff";
  if (text.find(byte_order_mark) != std::string::npos) text = replace_all(text, byte_order_mark, "");
  if (text.empty()) return text;
  if (std::exchange(ended_in_return_, text.ends_with('\r')) && text.starts_with('\n')) text.erase(0, 1);
  unify_line_ends(text);
  lines_ += std::ranges::count(text, '\n');
  return text;
}

std::string TextDecoder::take_converted(bool is_last) {
  std::string text;
  const int error = convert(converter_.get(), pending_, text);
  // EINVAL is a character cut in two, whose rest comes with the next block.
  if (error != 0 && (error != EINVAL || is_last)) fail(text);
  return text;
}

std::string TextDecoder::take_lines(bool is_last) {
  std::string bytes = std::exchange(pending_, {});
  if (!is_last) {
    pending_ = bytes.substr(end_of_whole_part(bytes));
    bytes.resize(bytes.size() - pending_.size());
  }
  if (is_utf8(bytes)) return bytes;
  // Each line has its own encoding, as a file may have been put together from several.
  const Converter from_utf8 = converter_from("utf-8");
  const Converter from_code_page = converter_from(code_page_);
  std::string text;
  for (std::string& line : split(bytes, "\n")) {
    line += '\n';
    const std::string name = encoding_of(line);
    const bool is_8_bit = name != "utf-8" && name != "binary";
    const std::size_t start = text.size();
    if (convert((is_8_bit ? from_code_page : from_utf8).get(), line, text) != 0) fail(text);
    if (is_8_bit && name != "us-ascii" && !std::exchange(has_told_, true)) {
      tell_of_code_page(place_, code_page_, text.substr(start));
    }
  }
  text.pop_back();
  return text;
}

void TextDecoder::fail(std::string_view decoded) const {
  const std::int64_t line = lines_ + std::ranges::count(decoded, '\n') + 1;
  throw Error(ExitCode::bad_data, place_, ':', line, ": is not text in ",
              encoding_.value_or("UTF-8, UTF-16 or " + code_page_), "; save it as UTF-8, or name its `encoding`");
}

std::string decode_text(std::string_view bytes, const std::string& place) {
  return TextDecoder(place, std::nullopt, std::nullopt).decode(bytes, true);
}

}  // namespace trainctl
