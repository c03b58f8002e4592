#include "io/tabular/csv_records.h"

#include <algorithm>

namespace trainctl {

namespace {

std::string_view without_padding(std::string_view field) {
  constexpr std::string_view no_break_space = "\u00a0";
  while (!field.empty()) {
    if (static_cast<unsigned char>(field.front()) <= ' ') {
      field.remove_prefix(1);
    } else if (static_cast<unsigned char>(field.back()) <= ' ') {
      field.remove_suffix(1);
    } else if (field.starts_with(no_break_space)) {
      field.remove_prefix(no_break_space.size());
    } else if (field.ends_with(no_break_space)) {
      field.remove_suffix(no_break_space.size());
    } else {
      break;
    }
  }
  return field;
}

}  // namespace

bool CsvRecords::next(std::vector<TableCell>& fields, Empty counted) {
  for (;;) {
    if (text_.window().empty() && !text_.extend()) return false;
    line_ = lines_done_ + 1;
    while (!split_record(fields)) {
      if (text_.window().size() < one_row.bytes() && text_.extend()) continue;
      throw Error(ExitCode::bad_data, path_, ':', line_, ": column ", fields.size() + 1,
                  ": its quote is never closed; close it, or remove it");
    }
    if (std::ranges::any_of(fields, [](const TableCell& field) { return !field.text.empty(); })) return true;
    if (counted == Empty::all || (counted == Empty::written && (fields.size() > 1 || had_quotes_))) return true;
  }
}

std::string_view CsvRecords::text_of(std::string_view field, bool is_quoted) {
  const std::string_view bare = without_padding(field);
  if (!keeps_spaces_) {
    is_padded_ = is_padded_ || (!is_quoted && bare.size() < field.size());
    return bare;
  }
  return bare.empty() || (!is_quoted && (is_padded_ || delimiter_ == ' ')) ? bare : field;
}

/// False if a quote is still open at the end of the window.
bool CsvRecords::split_record(std::vector<TableCell>& fields) {
  const std::string_view window = text_.window();
  std::string_view rest = window;
  bool has_quotes = false;
  fields.clear();
  unescaped_.clear();
  // The window ends in a newline, which stops every scan.
  for (char ending = 0; ending != '\n'; rest.remove_prefix(1)) {
    const char* start = rest.begin();
    while (is_padding(rest[0])) rest.remove_prefix(1);
    std::string_view field;
    const Quoted quoted = rest[0] == '"' && !is_among_whole_lines(rest) ? take_quoted(rest, field) : Quoted::no;
    if (quoted == Quoted::unfinished) return false;
    if (quoted == Quoted::no) {
      const auto* end = rest.begin();
      const char other = delimiter_ == ' ' ? '\t' : delimiter_;
      while (*end != delimiter_ && *end != '\n' && *end != other) ++end;
      field = {start, end};
      rest = {end, rest.end()};
    }
    has_quotes = has_quotes || quoted == Quoted::yes;
    // Only a record that outgrows all those before it is checked.
    if (fields.size() == fields.capacity()) require_column_count(fields.size() + 1, path_);
    fields.emplace_back().text = text_of(field, quoted == Quoted::yes);
    while (delimiter_ == ' ' && is_padding(rest[0]) && (is_padding(rest[1]) || rest[1] == '\n')) rest.remove_prefix(1);
    ending = rest[0];
  }
  const std::string_view record = window.substr(0, window.size() - rest.size());
  had_quotes_ = has_quotes;
  last_delimiters_ = std::ssize(fields) - 1;
  lines_done_ += has_quotes ? std::ranges::count(record, '\n') : 1;
  text_.consume(record.size());
  return true;
}

/// TSV is often written without any quoting. A quote that stays open is then a character, and must not swallow the rows
/// after it: its line and the next each have as many tabs as the record before.
bool CsvRecords::is_among_whole_lines(std::string_view rest) const {
  if (delimiter_ != '\t' || last_delimiters_ == 0) return false;
  if (std::ranges::count(rest.substr(0, rest.find_first_of("\t\n")), '"') % 2 == 0) return false;
  const std::string_view own = rest.substr(0, rest.find('\n'));
  const std::string_view after = rest.substr(own.size() + 1);
  const auto is_whole = [&](std::string_view line) { return std::ranges::count(line, '\t') == last_delimiters_; };
  return std::ranges::count(own, '"') % 2 == 1 && is_whole({text_.window().begin(), own.end()}) &&
         is_whole(after.substr(0, after.find('\n')));
}

CsvRecords::Quoted CsvRecords::take_quoted(std::string_view& rest, std::string_view& field) {
  bool has_escapes = false;
  std::size_t close = 1;
  for (;; close += 2, has_escapes = true) {
    close = rest.find('"', close);
    if (close == std::string_view::npos) return Quoted::unfinished;
    if (rest[close + 1] != '"') break;
  }
  std::size_t after = close + 1;
  while (!is_delimiter(rest[after]) && is_padding(rest[after])) ++after;
  if (!is_delimiter(rest[after]) && rest[after] != '\n') return Quoted::no;
  field = rest.substr(1, close - 1);
  if (has_escapes) field = unescaped_.emplace_back(replace_all(field, "\"\"", "\""));
  rest.remove_prefix(after);
  return Quoted::yes;
}

}  // namespace trainctl
