#include "io/tabular/row_source.h"

#include <algorithm>
#include <utility>

#include "io/safetensors.h"
#include "io/text_stream.h"

namespace trainctl {

namespace {

void refuse_other_files(const fs::path& path, std::string_view start) {
  const auto refuse = [&](std::string_view what, std::string_view remedy) {
    throw Error(ExitCode::bad_data, path, ": is ", what, "; ", remedy);
  };
  if (start.empty()) refuse("empty", "check how it was written");
  if (start.starts_with("PK\x03\x04") || start.starts_with("\xd0\xcf\x11\xe0")) {
    refuse("a workbook or a zip archive", "save the table as CSV, or unpack it");
  }
  if (looks_like_safetensors(start)) {
    refuse("a checkpoint or a file of tensors, not a table", "check the order of the arguments");
  }
  if (start.starts_with("ARROW1")) refuse("a Feather file", "save it as Parquet");
  for (const std::string_view magic : {"BZh91AY", "\xfd\x37zXZ", "\x28\xb5\x2f\xfd"}) {
    if (start.starts_with(magic)) refuse("compressed, but not with gzip", "unpack it");
  }
  for (const std::string_view magic : {"\x93NUMPY", "\x89PNG", "\xff\xd8\xff", "SQLite format", "%PDF", "\177ELF"}) {
    if (start.starts_with(magic)) refuse("not a table", "use CSV, TSV, JSON Lines or Parquet");
  }
}

bool holds_json(const fs::path& path, const TableFormat& format) {
  TextStream text(path, format.encoding);
  text.extend();
  std::string_view start = trim(text.window());
  if (start.starts_with('[')) start = trim(start.substr(1));
  return start.starts_with('{') && trim(start.substr(1)).find_first_of("\"}") == 0;
}

}  // namespace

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
  columns_.clear();
  for (const std::string& written : names) {
    const std::string stem = is_blank(written) ? cat("column_", columns_.size() + 1) : std::string(trim(written));
    std::string name = stem;
    while (!repeats.try_emplace(name).second) name = cat(stem, '.', ++repeats[stem]);
    columns_.push_back(name);
  }
  index_ = NameIndex(columns_);
  cells_.assign(columns_.size(), {});
}

std::unique_ptr<RowSource> open_rows(const fs::path& path, const TableFormat& format) {
  if (std::error_code ignored; path_exists(path) && !fs::is_regular_file(path, ignored)) {
    throw Error(ExitCode::bad_data, path, ": is ",
                fs::is_directory(path, ignored) ? "a folder" : "a pipe, and a table is read twice", "; name a file");
  }
  const std::string start = GzipSource(path).take(16);
  refuse_other_files(path, start);
  const bool is_parquet = start.starts_with("PAR1") && start.size() > 4 && static_cast<unsigned char>(start[4]) < ' ';
  if (!is_parquet && !holds_json(path, format)) return open_csv_rows(path, format);

  const std::string_view kind = is_parquet ? "Parquet" : "JSON";
  for (const auto& [key, is_set] : {std::pair("delimiter", format.delimiter.has_value()),
                                    {"header", format.has_header.has_value()},
                                    {"columns", !format.columns.empty()},
                                    {"encoding", is_parquet && format.encoding}}) {
    if (is_set) throw BadKey(key, "is for delimited text, but ", path, " is ", kind, "; remove it");
  }
  return is_parquet ? open_parquet_rows(path) : open_json_rows(path, format.encoding);
}

std::size_t column_named(const RowSource& rows, const std::string& name, const std::string& key) {
  if (const auto index = rows.find_column(name)) return *index;
  const auto near = closest(name, rows.columns());
  throw BadKey(key, rows.path(), " has no column ", in_quotes(name), "; ",
               near ? cat("did you mean ", *near, "?") : "its columns are " + few_of(rows.columns(), 30));
}

}  // namespace trainctl
