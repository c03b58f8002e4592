#pragma once

// A small font of printable ASCII, so that captions need no file.

namespace trainctl {

inline constexpr int glyph_width = 5;
inline constexpr int glyph_height = 8;  ///< The last row is below the baseline.
inline constexpr int glyph_advance = glyph_width + 1;

inline bool has_glyph(char character) { return character >= ' ' && character <= '~'; }

/// Whether the dot at `x`, `y` from the glyph's top left is set.
bool has_ink(char character, int x, int y);

}  // namespace trainctl
