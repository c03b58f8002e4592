#pragma once

#include <optional>
#include <string>
#include <vector>

namespace trainctl {

/// What a terminal can show.
struct ChartStyle {
  int width = 80;
  bool uses_braille = false;  ///< Otherwise only ASCII.

  static ChartStyle of_stderr();
};

/// A curve over a logarithmic axis, as text.
struct LineChart {
  struct Point {
    double x = 0;
    double y = 0;
  };

  std::string x_label;
  std::string y_label;
  std::vector<Point> points;  ///< At least two, all finite, with x positive and rising.
  double y_limit = 0;         ///< What lies above it is cut off.
  std::optional<double> marked_x;
  std::string mark_label;

  /// Without a line break at the end.
  std::string to_text(ChartStyle style) const;
};

}  // namespace trainctl
