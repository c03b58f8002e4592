#include "base/table.h"

#include <algorithm>
#include <cmath>

#include "base/encoding.h"
#include "base/json_text.h"
#include "base/text.h"

namespace trainctl {
namespace {

std::string terminal_text(const Cell& cell) {
  if (cell.number && *cell.number != std::floor(*cell.number)) return significant(*cell.number, 5);
  std::string text = valid_utf8(cell.text);
  std::ranges::replace_if(text, [](unsigned char character) { return character < 0x20 || character == 0x7f; }, '?');
  return text;
}

std::size_t characters_in(const std::string& utf8) {
  return static_cast<std::size_t>(
      std::ranges::count_if(utf8, [](unsigned char byte) { return (byte & 0xc0U) != 0x80; }));
}

std::string csv_text(const Cell& cell) { return cell.number ? cell.text : csv_field(cell.text); }

std::vector<std::vector<std::string>> render(const Table& table, std::string (*text_of)(const Cell&)) {
  std::vector<std::vector<std::string>> lines(1);
  for (const std::string& name : table.columns) lines[0].push_back(text_of({name}));
  for (const auto& row : table.rows) std::ranges::transform(row, std::back_inserter(lines.emplace_back()), text_of);
  return lines;
}

}  // namespace

Cell Cell::of(double value) { return std::isfinite(value) ? Cell{json_number(value), value} : Cell{}; }

void Table::sort_by(std::size_t column, bool descending) {
  const auto group = [](const Cell& cell) { return std::pair(cell.text.empty(), !cell.number); };
  std::ranges::stable_sort(rows, [&](const auto& first, const auto& second) {
    const Cell& a = first[column];
    const Cell& b = second[column];
    if (group(a) != group(b)) return group(a) < group(b);
    const auto order = a.number ? a.number <=> b.number : a.text <=> b.text;
    return descending ? order > 0 : order < 0;
  });
}

std::string Table::to_text() const {
  const auto cells = render(*this, terminal_text);
  std::vector<std::size_t> widths(columns.size());
  for (const auto& line : cells) {
    for (std::size_t column = 0; column < line.size(); ++column) {
      widths[column] = std::max(widths[column], characters_in(line[column]));
    }
  }
  std::vector<std::string> lines;
  for (const auto& line : cells) {
    std::string& text = lines.emplace_back();
    for (std::size_t column = 0; column < line.size(); ++column) {
      text += line[column] + std::string(widths[column] + 2 - characters_in(line[column]), ' ');
    }
    text.erase(text.find_last_not_of(' ') + 1);
  }
  return join(lines, "\n");
}

std::string Table::to_csv() const {
  std::vector<std::string> lines;
  for (const auto& line : render(*this, csv_text)) lines.push_back(join(line, ","));
  return join(lines, "\n");
}

std::string Table::to_json() const {
  OrderedJson objects = OrderedJson::array();
  for (const auto& row : rows) {
    OrderedJson& object = objects.emplace_back(OrderedJson::object());
    for (std::size_t column = 0; column < columns.size(); ++column) {
      const Cell& cell = row[column];
      OrderedJson& value = object[columns[column]];
      if (!cell.text.empty()) value = cell.number ? json_value(*cell.number) : OrderedJson(cell.text);
    }
  }
  return objects.dump(2, ' ', false, OrderedJson::error_handler_t::replace);
}

std::string csv_field(const std::string& given) {
  std::string text = valid_utf8(given);
  const bool is_negative_number =
      text.size() > 1 && text[0] == '-' && text.find_first_not_of("0123456789.", 1) == std::string::npos;
  if (!is_negative_number && (trim(text).find_first_of("=+-@") == 0 || text.find_first_of("\t\r") == 0)) {
    text.insert(0, "'");
  }
  const bool needs_quotes = text.find_first_of(",;\"\t\r\n") != std::string::npos;
  if (!needs_quotes) return text;
  return cat('"', replace_all(text, "\"", "\"\""), '"');
}

}  // namespace trainctl
