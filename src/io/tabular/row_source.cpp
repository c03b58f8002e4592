#include "io/tabular/row_source.h"

#include <algorithm>
#include <utility>

#include "io/files/text_stream.h"
#include "io/files/zip.h"
#include "io/tensors/safetensors.h"

namespace trainctl {

namespace {

void refuse_other_files(const fs::path& path, std::string_view start) {
  const auto refuse = [&](std::string_view what, std::string_view remedy) {
    throw Error(ExitCode::bad_data, path, ": is ", what, "; ", remedy);
  };
  if (start.empty()) refuse("empty", "check how it was written");
  if (start.starts_with("\xd0\xcf\x11\xe0")) {
    refuse("a workbook in Excel's old format, or one with a password", "save it as .xlsx, without a password");
  }
  if (looks_like_safetensors(start)) {
    refuse("a checkpoint or a file of tensors, not a table", "check the order of the arguments");
  }
  if (start.starts_with("ARROW1")) refuse("a Feather file", "save it as Parquet");
  for (const std::string_view magic : {"BZh91AY", "\xfd\x37zXZ", "\x28\xb5\x2f\xfd"}) {
    if (start.starts_with(magic)) refuse("compressed, but not with gzip", "unpack it");
  }
  for (const std::string_view magic : {"\x93NUMPY", "\x89PNG", "\xff\xd8\xff", "SQLite format", "%PDF", "\177ELF"}) {
    if (start.starts_with(magic)) refuse("not a table", "use CSV, TSV, JSON Lines, Parquet or xlsx");
  }
}

bool starts_parquet(std::string_view start) {
  return start.starts_with("PAR1") && start.size() > 4 && static_cast<unsigned char>(start[4]) < ' ';
}

bool holds_json(const fs::path& path, const TableFormat& format) {
  TextStream text(path, format.encoding, format.code_page);
  text.extend_anywhere();
  if (text.window().substr(0, 64).find('\0') != std::string_view::npos) {
    throw Error(ExitCode::bad_data, path,
                ": has zero bytes; if it is UTF-16 without a byte-order mark, set `encoding` to utf-16le or utf-16be");
  }
  std::string_view start = trim(text.window());
  // A line above the objects, such as a comment, is then named as the fault.
  if (start.find_first_of("#/`") == 0 && start.substr(start.find('\n') + 1).starts_with("{\"")) return true;
  if (start.starts_with('[')) start = trim(start.substr(1));
  return start.starts_with('{') && trim(start.substr(1)).find_first_of("\"}") == 0;
}

void refuse_keys(const fs::path& path, std::string_view kind, const TableFormat& format) {
  const bool is_workbook = kind == "a workbook";
  const bool is_delimited = kind == "delimited text";
  const bool has_header = is_workbook || is_delimited;
  for (const auto& [key, is_idle] : {std::pair("delimiter", format.delimiter && !is_delimited),
                                     {"header", format.has_header && !has_header},
                                     {"columns", !format.columns.empty() && !has_header},
                                     {"encoding", format.encoding && !is_delimited && kind != "JSON"},
                                     {"sheet", format.sheet && !is_workbook}}) {
    if (is_idle) throw BadKey(key, "has no meaning for ", path, ", which is ", kind, "; remove it");
  }
}

}  // namespace

std::string TableCell::str() const {
  if (!number || !text.empty()) return std::string(text);
  if (type == Type::date) return date_text(*number + (utc_offset / seconds_a_day));
  return std::isfinite(*number) ? json_number(*number) : shortest(*number);
}

std::optional<char> delimiter_named(const std::optional<std::string>& name) {
  if (!name) return std::nullopt;
  if (*name == "tab" || *name == "\\t") return '\t';
  if (*name == "space") return ' ';
  if (name->size() != 1 || name->find_first_of("\"\r\n") == 0) {
    throw BadValue(in_quotes(*name), " is not a delimiter; write one character, tab or space");
  }
  return name->front();
}

void require_column_count(std::size_t count, const fs::path& path) {
  constexpr std::int64_t most_columns = 1'000'000;
  if (std::cmp_less_equal(count, most_columns)) return;
  throw Error(ExitCode::bad_data, path, ": has more than ", with_commas(most_columns),
              " columns; check `delimiter`, or save the numbers as arrays for `tensors`");
}

void RowSource::name_columns(const std::vector<std::string>& names) {
  require_column_count(names.size(), path_);
  std::unordered_map<std::string, int> repeats;
  const auto is_blank = [](const std::string& name) { return trim(name).empty(); };
  omits_first_name_ = !std::ranges::all_of(names, is_blank) && is_blank(names[0]);
  std::unordered_map<std::string, std::size_t> first_of_name;
  columns_.clear();
  namesakes_.clear();
  for (const std::string& written : names) {
    const std::string stem = is_blank(written) ? cat("column_", columns_.size() + 1) : std::string(trim(written));
    const auto [first, is_new] = first_of_name.try_emplace(stem, columns_.size());
    if (!is_new) namesakes_.emplace_back(first->second, columns_.size());
    std::string name = stem;
    while (!repeats.try_emplace(name).second) name = cat(stem, '.', ++repeats[stem]);
    columns_.push_back(name);
  }
  index_ = NameIndex(columns_);
  cells_.assign(columns_.size(), {});
}

std::string RowSource::text_at(std::size_t column) const {
  if (cells_[column].type != TableCell::Type::bytes) return cells_[column].str();
  throw Error(ExitCode::bad_data, place(), ": column ", columns_[column],
              ": holds bytes that are not UTF-8; save it as a column of strings");
}

std::vector<std::size_t> RowSource::namesakes(std::size_t column) const {
  std::vector<std::size_t> later;
  for (const auto& [first, other] : namesakes_) {
    if (first == column) later.push_back(other);
  }
  return later;
}

std::unique_ptr<RowSource> open_rows(const fs::path& path, const TableFormat& format) {
  if (std::error_code ignored; path_exists(path) && !fs::is_regular_file(path, ignored)) {
    throw Error(ExitCode::bad_data, path, ": is ",
                fs::is_directory(path, ignored) ? "a folder" : "a pipe, and a table is read twice", "; name a file");
  }
  const std::string start = GzipSource(path).take(16);
  refuse_other_files(path, start);
  if (Zip::starts(start)) {
    refuse_keys(path, "a workbook", format);
    return open_xlsx_rows(path, format);
  }
  if (starts_parquet(start)) {
    refuse_keys(path, "Parquet", format);
    return open_parquet_rows(path, format);
  }
  const bool is_json = holds_json(path, format);
  refuse_keys(path, is_json ? "JSON" : "delimited text", format);
  return is_json ? open_json_rows(path, format) : open_csv_rows(path, format);
}

bool is_typed_table(const fs::path& path) {
  const std::string start = GzipSource(path).take(16);
  refuse_other_files(path, start);
  return Zip::starts(start) || starts_parquet(start);
}

std::optional<std::string> first_column_among(const RowSource& rows, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const auto column = rows.find_column(name)) return rows.columns()[*column];
  }
  return std::nullopt;
}

std::size_t column_named(const RowSource& rows, const std::string& name, const std::string& key) {
  if (const auto index = rows.find_column(name)) return *index;
  std::vector<std::string> parts;
  std::ranges::copy_if(rows.columns(), std::back_inserter(parts),
                       [&](const std::string& column) { return column.starts_with(name + '.'); });
  if (!parts.empty()) {
    throw BadKey(key, "the column ", name, " of ", rows.path(), " holds lists or objects; name one of their parts (",
                 few_of(parts), "), or save it as plain text");
  }
  if (std::ranges::all_of(split(name, ","),
                          [&](const std::string& part) { return rows.find_column(part).has_value(); })) {
    throw BadKey(key, rows.path(), " has no column ", in_quotes(name), "; for several, write ", key, "=[", name, ']');
  }
  const auto near = closest(name, rows.columns());
  throw BadKey(key, rows.path(), " has no column ", in_quotes(name), "; ",
               near ? cat("did you mean ", *near, "? Its") : "its", " columns are ", few_of(rows.columns(), 30));
}

}  // namespace trainctl
