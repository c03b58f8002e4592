#include "objectives/label_cells.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "config/problems.h"
#include "config/yaml_reader.h"

namespace trainctl {
namespace {

bool is_index(const std::string& name) { return name.find_first_not_of("0123456789") == std::string::npos; }

/// Python's sets and tuples count, and so do PostgreSQL's arrays.
bool is_printed_list(std::string_view text) {
  const bool is_tuple = (text.starts_with("('") || text.starts_with("(\"") || text == "()") && text.ends_with(')');
  return (text.starts_with('[') && text.ends_with(']')) || (text.starts_with('{') && text.ends_with('}')) || is_tuple ||
         text == "set()";
}

/// Python's and JSON's lists are YAML. NumPy leaves the commas out.
std::vector<std::string> printed_items(std::string text, const RowSource& row) {
  if (text == "set()") return {};
  text = cat('[', text.substr(1, text.size() - 2), ']');
  if (text.find_first_not_of("[]0123456789. \n") == std::string::npos) {
    return split(replace_all(text.substr(1, text.size() - 2), "\n", " "), " ");
  }
  text = replace_all(replace_all(text, "'\n '", "' '"), "' '", "', '");
  Problems problems;
  const Node list = parse_yaml(text, {}, problems);
  const auto is_plain = [](const Node& item) { return item.is(Node::Kind::scalar); };
  if (!list.is(Node::Kind::list) || !std::ranges::all_of(list.children, is_plain)) {
    throw Error(ExitCode::bad_data, row.place(), ": ", in_quotes(text),
                " is no list of labels; write it like ['a', 'b'], or as a|b");
  }
  std::vector<std::string> items(list.children.size());
  std::ranges::transform(list.children, items.begin(), &Node::text);
  return items;
}

}  // namespace

LabelCells::LabelCells(const TargetRequest& request, std::optional<std::string> delimiter) : rules_(request.rules) {
  find_columns(request);
  const bool has_columns = layout_ == Layout::columns;
  if (delimiter && layout_ != Layout::text && request.fitted == nullptr) {
    throw BadKey("target", has_columns ? "names several columns" : "holds lists",
                 ", so the objective's delimiter has nothing to split; remove that");
  }
  if (layout_ != Layout::text) return;
  if (!delimiter && request.fitted != nullptr && request.fitted->notation.contains("delimiter")) {
    delimiter = request.fitted->notation.at("delimiter");
  }
  delimiter_ = delimiter ? *delimiter : infer_delimiter(request);
}

void LabelCells::find_columns(const TargetRequest& request) {
  const RowSource& rows = request.rows;
  if (request.columns.size() > 1) {
    for (const std::string& name : request.columns) {
      const std::size_t column = column_named(rows, name, "target");
      if (std::ranges::count(columns_, column) > 0) throw BadKey("target", "names ", name, " twice; remove one");
      columns_.push_back(column);
      names_.push_back(rows.columns()[column]);
    }
    return;
  }

  // Nested values are columns with dotted names. Beside a plain column, such a name is only a repeated one.
  const std::string& name = request.columns.at(0);
  const bool has_items = !rows.find_column(name) || rows.find_column(name + ".0");
  for (std::size_t column = 0; has_items && column < rows.columns().size(); ++column) {
    if (!rows.columns()[column].starts_with(name + '.')) continue;
    columns_.push_back(column);
    names_.push_back(rows.columns()[column].substr(name.size() + 1));
  }
  if (columns_.empty()) {
    layout_ = Layout::text;
    columns_ = {column_named(rows, name, "target")};
  } else if (std::ranges::all_of(names_, is_index)) {
    layout_ = Layout::list;
    // A row in which the list is null makes a column of its own.
    if (const auto whole = rows.find_column(name)) columns_.push_back(*whole);
  }
}

std::string LabelCells::infer_delimiter(const TargetRequest& request) const {
  constexpr std::string_view candidates = "|;, ";
  std::array<std::int64_t, candidates.size()> cells_with{};
  std::string example;
  for (RowSource& rows = request.rows; rows.next();) {
    const std::string_view text = rows.cells()[columns_[0]].text;
    for (std::size_t rank = 0; rank < candidates.size() && !is_printed_list(text); ++rank) {
      if (text.find(candidates[rank]) == std::string_view::npos) continue;
      ++cells_with.at(rank);
      if (candidates[rank] == ' ' && example.empty()) example = text;
    }
  }
  request.rows.rewind();
  const auto is_used = [](std::int64_t count) { return count > 0; };
  const auto best = static_cast<std::size_t>(std::ranges::find_if(cells_with, is_used) - cells_with.begin());
  if (best == candidates.size()) return "";
  for (std::size_t other = best + 1; other + 1 < candidates.size(); ++other) {
    if (cells_with.at(other) <= cells_with.at(best) || !request.is_named) continue;
    throw BadKey("target", "has ", candidates[best], " in ", counted(cells_with.at(best), "cell"), " and ",
                 candidates[other], " in ", with_commas(cells_with.at(other)),
                 "; set objective.multi_label.delimiter to the one between labels");
  }
  if (candidates[best] != ' ') return {candidates[best]};
  if (!request.is_named || request.fitted != nullptr) return "";
  throw BadKey("target", in_quotes(example),
               " may be one label or several; set objective.multi_label.delimiter to space, or else to |");
}

std::optional<std::vector<std::string>> LabelCells::items(const RowSource& row) const {
  std::vector<std::string> items;
  if (layout_ != Layout::text) {
    for (const std::size_t column : columns_) {
      const TableCell& cell = row.cells()[column];
      if (layout_ == Layout::columns) items.push_back(rules_.is_blank(cell) ? "" : cell.str());
      if (layout_ == Layout::list && !cell.is_empty()) items.push_back(cell.str());
    }
    return items;
  }

  const TableCell& cell = row.cells()[columns_[0]];
  if (!cell.is_empty() && rules_.is_blank(cell)) return std::nullopt;
  const std::string text = cell.str();
  if (is_printed_list(text)) {
    items = printed_items(text, row);
  } else {
    items = delimiter_.empty() ? std::vector{text} : split(text, delimiter_);
  }
  for (std::string& item : items) item = std::string(trim(item));
  std::erase(items, "");
  return items;
}

}  // namespace trainctl
