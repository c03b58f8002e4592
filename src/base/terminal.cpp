#include "base/terminal.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <mutex>
#include <vector>

#include "base/printable.h"
#include "base/text.h"

namespace trainctl {
namespace {

constexpr double terminal_period = 0.1;
constexpr double log_file_period = 30;

struct Screen {
  std::mutex mutex;
  std::string bar;
  Stream bar_stream = Stream::err;
  std::vector<const LineListener::Function*> listeners;
};

Screen& screen() {
  static Screen instance;
  return instance;
}

std::FILE* file_of(Stream stream) { return stream == Stream::out ? stdout : stderr; }

/// A closed or full console must not end a run, so failures are ignored.
void put(Stream stream, std::string_view text) {
  (void)std::fwrite(text.data(), 1, text.size(), file_of(stream));
  (void)std::fflush(file_of(stream));
}

bool is_terminal(Stream stream) { return ::isatty(::fileno(file_of(stream))) == 1; }

bool can_draw_bars(Stream stream) { return is_terminal(stream) && variable_or("TERM") != "dumb"; }

std::size_t terminal_width(Stream stream) {
  winsize size{};
  return ::ioctl(::fileno(file_of(stream)), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/// The cursor rests at the bar's start, and all below it is erased. So nothing is left behind when a terminal is made
/// narrower and wraps the bar.
void draw_bar(Stream stream, std::string_view bar) {
  // The last column stays empty: writing in it wraps the line on some terminals. No character is wider than its bytes.
  std::size_t length = std::min(bar.size(), terminal_width(stream) - 1);
  while (length > 0 && length < bar.size() && (static_cast<unsigned char>(bar[length]) & 0xC0U) == 0x80U) --length;
  // Wrapping is off meanwhile, as news of a new width comes late.
  put(stream, cat("\r\x1b[J\x1b[?7l", bar.substr(0, length), "\x1b[?7h\r"));
}

}  // namespace

void print_line(Stream stream, std::string_view line) {
  Screen& shared = screen();
  const std::scoped_lock lock(shared.mutex);
  if (!shared.bar.empty()) draw_bar(shared.bar_stream, "");
  put(stream, cat(is_terminal(stream) ? printable(line) : line, '\n'));
  if (!shared.bar.empty()) draw_bar(shared.bar_stream, shared.bar);
  for (const auto* listener : shared.listeners) (*listener)(stream, line);
}

LineListener::LineListener(Function function) : function_(std::move(function)) {
  const std::scoped_lock lock(screen().mutex);
  screen().listeners.push_back(&function_);
}

LineListener::~LineListener() {
  const std::scoped_lock lock(screen().mutex);
  std::erase(screen().listeners, &function_);
}

std::string clock_text(double seconds) {
  const std::int64_t total = std::llround(seconds);
  const auto two_digits = [](std::int64_t value) { return cat(value < 10 ? "0" : "", value); };
  if (total < 3600) return cat(total / 60, ':', two_digits(total % 60));
  return cat(total / 3600, ':', two_digits(total / 60 % 60), ':', two_digits(total % 60));
}

ProgressLine::ProgressLine(Stream stream)
    : stream_(stream), on_terminal_(can_draw_bars(stream)), period_(on_terminal_ ? terminal_period : log_file_period) {}

ProgressLine::~ProgressLine() { clear(); }

void ProgressLine::show(std::string_view title, double fraction, std::string_view details) {
  since_shown_.restart();
  fraction = std::clamp(fraction, 0.0, 1.0);
  const std::string figures = cat(static_cast<int>(100 * fraction), "%  ", details);
  if (!on_terminal_) {
    print_line(stream_, cat(title, "  ", figures));
    return;
  }
  const std::size_t width = terminal_width(stream_) - 1;
  const std::size_t text_width = title.size() + figures.size() + 4;
  const std::size_t cells = std::min<std::size_t>(width - std::min(width, text_width), 24);
  const auto filled = static_cast<std::size_t>(fraction * static_cast<double>(cells));
  const std::string bar = cells < 5 ? "" : cat('[', std::string(filled, '#'), std::string(cells - filled, '.'), "] ");

  Screen& shared = screen();
  const std::scoped_lock lock(shared.mutex);
  shared.bar = printable(cat(title, ' ', bar, figures));
  std::ranges::replace_if(shared.bar, [](unsigned char character) { return character < ' '; }, ' ');
  shared.bar_stream = stream_;
  draw_bar(stream_, shared.bar);
}

void ProgressLine::clear() const {
  Screen& shared = screen();
  const std::scoped_lock lock(shared.mutex);
  if (!on_terminal_ || shared.bar.empty()) return;
  shared.bar.clear();
  draw_bar(stream_, "");
}

}  // namespace trainctl
