#pragma once

#include <vector>

#include "base/files.h"
#include "io/files/zip.h"

namespace trainctl {

/// What a cell's style makes of its number.
struct NumberFormat {
  enum class Kind : std::uint8_t { number, date, duration };

  Kind kind = Kind::number;
  std::size_t padded_to = 0;  ///< Digits, for a format such as 00000.
};

/// What the sheets of an xlsx file share, by ECMA-376. FreeXL is no substitute: it reads inline strings as blanks and
/// formulas' texts as 0, and drops times of day.
class Workbook {
 public:
  struct Sheet {
    std::string name;
    std::string_view xml;
    bool is_hidden = false;
  };

  explicit Workbook(const fs::path& path);

  const std::vector<Sheet>& sheets() const { return sheets_; }
  /// Null if there is none of that number.
  const std::string* shared_string(std::size_t index) const {
    return index < strings_.size() ? &strings_[index] : nullptr;
  }
  NumberFormat format_of_style(std::size_t style) const {
    return style < styles_.size() ? styles_[style] : NumberFormat{};
  }
  /// From a date's serial number.
  double days_since_1970(double serial) const;

 private:
  std::string bytes_;
  Zip zip_;
  std::vector<Sheet> sheets_;
  std::vector<std::string> strings_;
  std::vector<NumberFormat> styles_;
  bool starts_in_1904_ = false;
};

/// Without the escapes that a workbook has for carriage returns, and for those escapes themselves.
std::string unescaped_cell_text(const std::string& text);

/// 0 if it is none.
std::size_t whole_number(std::string_view text);

}  // namespace trainctl
