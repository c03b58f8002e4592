#include "base/line_chart.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/files.h"
#include "base/text.h"

namespace trainctl {
namespace {

bool locale_is_utf8() {
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    const std::string locale = lower(variable_or(name));
    if (!locale.empty()) return locale.find("utf-8") != std::string::npos || locale.find("utf8") != std::string::npos;
  }
  return false;
}

/// Characters of dots. A Braille pattern has 2 by 4 of them, and an asterisk is one.
class DotCanvas {
 public:
  DotCanvas(std::size_t columns, std::size_t rows, bool uses_braille)
      : columns_(columns),
        rows_(rows),
        dots_across_(uses_braille ? 2 : 1),
        dots_down_(uses_braille ? 4 : 1),
        cells_(columns * rows) {}

  /// Both go from 0 to 1, from the top left. A dot above the canvas is left out.
  void set(double across, double down) {
    constexpr std::array<std::array<unsigned, 2>, 4> bits = {{{0x01, 0x08}, {0x02, 0x10}, {0x04, 0x20}, {0x40, 0x80}}};
    if (down < 0) return;
    const std::size_t x = nearest(across, columns_ * dots_across_);
    const std::size_t y = nearest(down, rows_ * dots_down_);
    cells_[(y / dots_down_ * columns_) + (x / dots_across_)] |= bits.at(y % dots_down_).at(x % dots_across_);
  }

  std::size_t column_at(double across) const { return nearest(across, columns_ * dots_across_) / dots_across_; }

  /// `marked` is a column that gets a vertical line.
  std::string row_text(std::size_t row, std::optional<std::size_t> marked) const {
    std::string text;
    for (std::size_t column = 0; column < columns_; ++column) {
      const unsigned dots = cells_[(row * columns_) + column];
      if (dots == 0) {
        text += column == marked ? ':' : ' ';
      } else if (dots_down_ == 1) {
        text += '*';
      } else {  // U+2800 plus the dots, in UTF-8.
        text += {'\xe2', static_cast<char>(0xA0U | (dots >> 6U)), static_cast<char>(0x80U | (dots & 0x3FU))};
      }
    }
    return text.erase(text.find_last_not_of(' ') + 1);
  }

 private:
  static std::size_t nearest(double share, std::size_t count) {
    return static_cast<std::size_t>(std::lround(std::clamp(share, 0.0, 1.0) * static_cast<double>(count - 1)));
  }

  std::size_t columns_;
  std::size_t rows_;
  std::size_t dots_across_;
  std::size_t dots_down_;
  std::vector<unsigned> cells_;
};

/// The ranges of a chart's axes.
struct ChartRanges {
  explicit ChartRanges(const LineChart& chart)
      : left(std::log10(chart.points.front().x)), right(std::log10(chart.points.back().x)) {
    const auto [lowest, highest] = std::ranges::minmax(chart.points, {}, &LineChart::Point::y);
    bottom = lowest.y;
    top = std::min(highest.y, chart.y_limit);
    if (top <= bottom) top = bottom + std::max(std::abs(bottom), 1.0);
  }

  double across(double x) const { return (std::log10(x) - left) / (right - left); }
  double down(double y) const { return (top - y) / (top - bottom); }

  double left;
  double right;
  double bottom = 0;
  double top = 0;
};

void draw_curve(DotCanvas& canvas, const std::vector<LineChart::Point>& points, const ChartRanges& ranges) {
  constexpr int dots_a_segment = 256;
  for (std::size_t i = 1; i < points.size(); ++i) {
    // A segment that leaves the chart stays steep, and keeps enough of its dots inside.
    const double from = std::max(ranges.down(points[i - 1].y), -2.0);
    const double to = std::max(ranges.down(points[i].y), -2.0);
    for (int dot = 0; dot <= dots_a_segment; ++dot) {
      const double share = static_cast<double>(dot) / dots_a_segment;
      canvas.set(std::lerp(ranges.across(points[i - 1].x), ranges.across(points[i].x), share),
                 std::lerp(from, to, share));
    }
  }
}

/// The axis with a tick at each power of ten, and the labels that have room.
std::array<std::string, 2> logarithmic_axis(const DotCanvas& canvas, std::size_t columns, const ChartRanges& ranges) {
  constexpr double rounding = 1e-9;
  std::string axis(columns, '-');
  std::string labels;
  for (auto power = static_cast<int>(std::ceil(ranges.left - rounding)); power <= ranges.right + rounding; ++power) {
    const std::size_t column = canvas.column_at(ranges.across(std::pow(10.0, power)));
    axis[column] = '+';
    const std::string label = cat("1e", power);
    const std::size_t start = std::min(column, columns - label.size());
    if (!labels.empty() && start <= labels.size()) continue;
    labels.resize(start, ' ');
    labels += label;
  }
  return {axis, labels};
}

}  // namespace

ChartStyle ChartStyle::of_stderr() {
  if (::isatty(STDERR_FILENO) != 1) return {};
  winsize size{};
  const bool has_size = ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  // The fonts of Linux's console have no Braille.
  const bool is_basic = is_among(variable_or("TERM"), {"", "dumb", "linux"}) || variable_or("TERM").starts_with("vt");
  return {.width = has_size ? size.ws_col : 80, .uses_braille = locale_is_utf8() && !is_basic};
}

std::string LineChart::to_text(ChartStyle style) const {
  constexpr std::size_t rows = 13;
  constexpr std::size_t rows_a_label = 4;
  constexpr int margin = 12;
  // The last column stays empty: writing in it wraps the line on some terminals.
  const auto columns = static_cast<std::size_t>(std::clamp(style.width - margin - 1, 12, 88));
  const ChartRanges ranges(*this);
  DotCanvas canvas(columns, rows, style.uses_braille);
  draw_curve(canvas, points, ranges);
  std::optional<std::size_t> marked;
  if (marked_x) marked = canvas.column_at(ranges.across(*marked_x));

  const auto in_margin = [](const std::string& text) {
    return std::string(margin - std::min<std::size_t>(text.size(), margin), ' ') + text;
  };
  std::vector<std::string> lines = {cat(y_label, " against ", x_label)};
  for (std::size_t row = 0; row < rows; ++row) {
    const double y = std::lerp(ranges.top, ranges.bottom, static_cast<double>(row) / (rows - 1));
    const std::string label = row % rows_a_label == 0 ? significant(y, 4) : "";
    lines.push_back(in_margin(label + " |") + canvas.row_text(row, marked));
  }
  const auto [axis, labels] = logarithmic_axis(canvas, columns, ranges);
  lines.push_back(in_margin("+") + axis);
  lines.push_back(in_margin("") + labels);
  if (marked) {
    const bool fits_left = mark_label.size() < margin + *marked;
    const std::string mark = fits_left ? mark_label + " ^" : "^ " + mark_label;
    lines.push_back(std::string(margin + *marked - (fits_left ? mark_label.size() + 1 : 0), ' ') + mark);
  }
  return join(lines, "\n");
}

}  // namespace trainctl
