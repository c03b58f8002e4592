#include "io/tabular/worksheet.h"

#include <charconv>
#include <cmath>
#include <utility>

namespace trainctl {

namespace {

constexpr std::size_t most_columns = 16'384;
constexpr std::size_t most_rows = 1'048'576;

/// From a name such as AB12.
CellAddress address_of(std::string_view name) {
  std::size_t column = 0;
  for (; !name.empty() && name[0] >= 'A' && name[0] <= 'Z' && column <= most_columns; name.remove_prefix(1)) {
    column = (26 * column) + static_cast<std::size_t>(name[0] - 'A' + 1);
  }
  return {.row = whole_number(name) - 1, .column = column - 1};
}

}  // namespace

std::optional<SheetRow> Worksheet::next() {
  while (ready_.empty()) {
    if (!read_block()) return std::nullopt;
  }
  SheetRow row = std::move(ready_.front());
  ready_.pop_front();
  return row;
}

void Worksheet::open(std::string_view name, const XmlAttributes& attributes) {
  if (name == "c") {
    if (!attributes["r"].empty()) next_.column = address_of(attributes["r"]).column;
    if (next_.column >= most_columns || next_.row >= most_rows) fail("lies outside a sheet; save the workbook again");
    type_ = attributes["t"];
    format_ = book_.format_of_style(whole_number(attributes["s"]));
    value_.clear();
    has_formula_ = false;
  } else if (name == "row") {
    if (!attributes["r"].empty()) next_.row = std::max(next_.row, whole_number(attributes["r"]) - 1);
    next_.column = 0;
    row_ = {.index = next_.row};
  } else if (name == "mergeCell") {
    const std::string_view range = attributes["ref"];
    merged_.emplace_back(address_of(range), address_of(range.substr(range.find(':') + 1)));
  }
  has_formula_ = has_formula_ || name == "f";
  is_pronunciation_ = is_pronunciation_ || name == "rPh";
}

void Worksheet::close(std::string_view name, const std::string& text) {
  if (name == "v" || (name == "t" && !is_pronunciation_)) {
    value_ += text;
  } else if (name == "c") {
    if (SheetRow::Cell cell = finished_cell(); cell.is_filled()) {
      row_.cells.resize(std::max(row_.cells.size(), next_.column + 1));
      row_.cells[next_.column] = std::move(cell);
    }
    ++next_.column;
  } else if (name == "row") {
    if (!row_.cells.empty()) ready_.push_back(std::exchange(row_, {}));
    ++next_.row;
  } else if (name == "rPh") {
    is_pronunciation_ = false;
  }
}

SheetRow::Cell Worksheet::finished_cell() const {
  if (value_.empty() && has_formula_ && type_ != "str") {
    fail("has a formula that was never calculated; open the workbook in a spreadsheet program, and save it");
  }
  if (value_.empty()) return {};
  if (type_.empty() || type_ == "n") return number_cell();
  if (type_ == "b") return {value_ == "0" ? "false" : "true"};
  if (type_ != "s") return {unescaped_cell_text(value_)};
  const std::string* shared = book_.shared_string(whole_number(value_));
  if (shared == nullptr) fail("points to a text that is missing; save the workbook again");
  return {*shared};
}

SheetRow::Cell Worksheet::number_cell() const {
  double number = 0;
  const char* end = value_.data() + value_.size();
  if (std::from_chars(value_.data(), end, number).ptr != end || !std::isfinite(number)) return {value_};
  // A serial number holds a time only to about a microsecond.
  const auto seconds = [](double days) { return std::round(days * seconds_a_day * 1000) / 1000; };
  if (format_.kind == NumberFormat::Kind::duration) {
    return {.number = seconds(number), .type = TableCell::Type::duration};
  }
  if (format_.kind == NumberFormat::Kind::date) {
    return {.number = seconds(book_.days_since_1970(number)) / seconds_a_day, .type = TableCell::Type::date};
  }
  const bool is_code = format_.padded_to > value_.size() && value_.find_first_not_of("0123456789") == std::string::npos;
  if (is_code) return {std::string(format_.padded_to - value_.size(), '0') + value_};
  return {.number = number};
}

void Worksheet::fail(std::string_view problem) const {
  throw Error(ExitCode::bad_data, place_, ": row ", next_.row + 1, ": column ", next_.column + 1, ": ", problem);
}

}  // namespace trainctl
