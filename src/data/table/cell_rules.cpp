#include "data/table/cell_rules.h"

#include <algorithm>

namespace trainctl {

namespace {

bool equal_but_for_case(std::string_view a, std::string_view b) {
  return a.size() == b.size() && (a[0] | 0x20) == (b[0] | 0x20) &&
         std::ranges::equal(a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

}  // namespace

std::string word_of(std::string_view text) {
  std::string word = folded(text);
  const auto is_letter = [](unsigned char byte) { return byte >= 0x80 || std::isalpha(byte) != 0; };
  if (word.size() > 1 && word.back() == '.' && is_letter(word[word.size() - 2])) word.pop_back();
  return word;
}

bool is_padded(std::string_view number) {
  return number.size() > 1 && number[0] == '0' && number[1] >= '0' && number[1] <= '9';
}

CellRules::CellRules(const std::vector<std::string>& missing) {
  for (const std::string& text : missing) {
    if (!trim(text).empty()) missing_.emplace_back(trim(text));
  }
}

bool CellRules::is_blank(const TableCell& cell) const {
  if (cell.number) {
    return cell.type == TableCell::Type::plain && std::ranges::any_of(missing_, [&](const std::string& text) {
             return text[0] <= '9' && text[0] >= '-' && read_number(text).with_point == cell.number;
           });
  }
  return cell.text.empty() ||
         std::ranges::any_of(missing_, [&](const std::string& text) { return equal_but_for_case(text, cell.text); });
}

bool CellRules::is_blank(const TableCell& cell, const Notation& notation) const {
  return is_blank(cell) && std::ranges::find(notation.words, cell.text) == notation.words.end();
}

bool CellRules::is_placeholder(const TableCell& cell) {
  const auto is_same = [&](std::string_view text) { return equal_but_for_case(text, cell.text); };
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"None", "-", "--", "\u2013", "\u2014", ".", "\\N", "<NA>", "NaT"},
      is_same);
}

std::optional<Instant> CellRules::date(const TableCell& cell, DateOrder order) {
  if (cell.type == TableCell::Type::date && cell.number) return Instant{*cell.number, cell.utc_offset};
  return read_date(cell.text, order);
}

std::string CellRules::category(const TableCell& cell, const Notation& notation) {
  const NumberReading reading = number(cell);
  const bool is_plain =
      cell.text.find_first_not_of("0123456789.,+-") == std::string_view::npos && !is_padded(cell.text);
  if (is_plain && (!notation.keeps_case || cell.number) && std::abs(reading.value(true)) < 1e15) {
    return json_number(reading.value(cell.text.find(',') != std::string_view::npos) + 0.0);
  }
  const auto key_of = notation.drops_full_stop ? word_of : folded;
  if (!notation.keeps_case && notation.spellings.empty()) return key_of(cell.str());
  std::string spelling = normalized(cell.str());
  if (notation.keeps_case || std::ranges::find(notation.spellings, spelling) != notation.spellings.end()) {
    return spelling;
  }
  // A rare spelling joins the most frequent.
  std::string key = key_of(spelling);
  const auto usual = std::ranges::find(notation.spellings, key, key_of);
  return usual == notation.spellings.end() ? key : *usual;
}

}  // namespace trainctl
