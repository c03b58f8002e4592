#include <simdjson.h>

#include <algorithm>
#include <deque>
#include <set>
#include <unordered_map>

#include "io/files/text_stream.h"
#include "io/tabular/row_source.h"

namespace trainctl {

namespace {

using simdjson::dom::element;
using simdjson::dom::element_type;

/// Calls `visit` with the place of each character outside strings, until it returns true, and gives the place after.
/// A string that runs into the end of its line ends the walk too. Otherwise npos.
std::size_t walk_outside_strings(std::string_view text, const auto& visit) {
  bool is_in_string = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (is_in_string && text[at] == '\n') return at;
    if (text[at] == '"') {
      is_in_string = !is_in_string;
    } else if (is_in_string) {
      at += text[at] == '\\' ? 1 : 0;
    } else if (visit(at)) {
      return at + 1;
    }
  }
  return std::string_view::npos;
}

/// Of the object that `text` starts with, or npos.
std::size_t object_length(std::string_view text) {
  int depth = 0;
  return walk_outside_strings(text, [&](std::size_t at) {
    depth += static_cast<int>(text[at] == '{');
    return text[at] == '}' && --depth == 0;
  });
}

/// Python writes NaN and Infinity, which JSON lacks.
std::string without_bare_words(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 2> words = {
      {{"NaN", "null"}, {"Infinity", "1.7976931348623157e308"}}};
  std::string repaired;
  std::size_t done = 0;
  walk_outside_strings(text, [&](std::size_t at) {
    for (const auto& [word, standard] : words) {
      if (!text.substr(at).starts_with(word)) continue;
      repaired += cat(text.substr(done, at - done), standard);
      done = at + word.size();
    }
    return false;
  });
  return repaired.append(text.substr(done));
}

/// Whether an object on the way to this dotted name lacks its key. What a null or a short list leaves out is blank.
bool lacks_path(element value, std::string_view path) {
  const auto has_path = [&](std::string_view name, element inner) {
    if (!path.starts_with(name)) return false;
    return path.size() == name.size() || (path[name.size()] == '.' && !lacks_path(inner, path.substr(name.size() + 1)));
  };
  if (simdjson::dom::object members; value.get(members) == simdjson::SUCCESS) {
    for (const auto [name, inner] : members) {
      if (has_path(name, inner)) return false;
    }
    return true;
  }
  const std::string index(path.substr(0, path.find('.')));
  element item;
  return value.is_array() && value.at_pointer('/' + index).get(item) == simdjson::SUCCESS && !has_path(index, item);
}

/// Objects one after another, or in an array. Nested values become columns with dotted names.
class JsonRows final : public RowSource {
 public:
  JsonRows(const fs::path& path, const TableFormat& format) : RowSource(path), format_(format) {
    // Any object may bring a new key.
    std::int64_t objects = 0;
    for (rewind(); next(); ++objects) {
      for (const std::string& name : format.list_names) {
        const auto column = positions_.find(name);
        if (column != positions_.end() && !cells_[column->second].is_empty()) has_plain_value_.insert(name);
      }
    }
    const auto is_part = [](const std::string& key) { return key.find('.') != std::string::npos; };
    const auto outer = std::ranges::count_if(nested_at_, [&](const auto& key) { return !is_part(key.first); });
    if (objects == 1 && outer > 1 && format.known_layouts.empty() && std::ranges::all_of(keys_, is_part)) {
      throw Error(ExitCode::bad_data, path,
                  ": is one object that holds the whole table; write an object for each row, as pandas does with "
                  "orient=\"records\"");
    }
    refuse_mixed_columns();
    name_columns(keys_);
    rewind();
  }

  void rewind() override {
    text_.emplace(path(), format_.encoding, format_.code_page);
    lines_done_ = 0;
  }

  bool next() override {
    if (!skip_to_object()) return false;
    std::ranges::fill(cells_, TableCell{});
    has_key_.assign(cells_.size(), false);
    made_texts_.clear();
    next_column_ = 0;

    row_ = parse_object();
    for (const auto [name, value] : simdjson::dom::object(row_)) {
      // Objects nearly always have their keys in the same order.
      if (next_column_ < keys_.size() && keys_[next_column_] == name && !value.is_object() && !value.is_array()) {
        has_key_[next_column_] = true;
        cells_[next_column_++] = cell_of(value);
      } else {
        key_ = name;
        flatten(value);
      }
    }
    return true;
  }

  RowPosition position() const override { return {line_}; }
  bool omits_if_blank(const std::string& name) const override { return !nested_at_.contains(name); }
  bool lacks_key(std::size_t column) const override { return !has_key_[column] && lacks_path(row_, keys_[column]); }

 private:
  void consume(std::size_t count) {
    lines_done_ += std::ranges::count(text_->window().substr(0, count), '\n');
    text_->consume(count);
  }

  bool skip_to_object() {
    std::size_t start = 0;
    while ((start = text_->window().find_first_not_of(" \t\n,[]")) == std::string_view::npos) {
      consume(text_->window().size());
      if (!text_->extend_anywhere()) return false;
    }
    consume(start);
    line_ = lines_done_ + 1;
    if (text_->window()[0] != '{') fail("is not a JSON object");
    return true;
  }

  element parse_object() {
    constexpr std::size_t longest_line_tried = 1U << 16U;
    element object;
    const std::size_t line_end = text_->window().substr(0, longest_line_tried).find('\n');
    if (line_end != std::string_view::npos && text_->window()[line_end - 1] == '}' &&
        parser_.parse(text_->window().begin(), line_end).get(object) == simdjson::SUCCESS) {
      text_->consume(line_end);
      return object;
    }
    std::size_t length = 0;
    while ((length = object_length(text_->window())) == std::string_view::npos) {
      one_row.require(text_->window().size(), place());
      if (!text_->extend_anywhere()) fail("its object is never closed");
    }
    if (const auto error = parser_.parse(without_bare_words(text_->window().substr(0, length))).get(object);
        error != simdjson::SUCCESS) {
      if (error == simdjson::STRING_ERROR) {
        throw Error(ExitCode::bad_data, place(), ": has a broken escape, such as half an emoji; mend or remove it");
      }
      fail(error == simdjson::NUMBER_ERROR || error == simdjson::BIGINT_ERROR ? "holds a number that cannot be read"
                                                                              : "is not valid JSON");
    }
    consume(length);
    return object;
  }

  void flatten(element value) {
    if (format_.keeps_nested && (value.is_object() || value.is_array())) {
      const std::size_t column = column_of_key();
      cells_[column] = {.text = made_texts_.emplace_back(simdjson::minify(value)), .type = TableCell::Type::nested};
      return;
    }
    const std::size_t outer = key_.size();
    if (columns().empty() && (value.is_object() || value.is_array())) nested_at_.try_emplace(key_, line_);
    const auto descend = [&](std::string_view name, element inner) {
      if (outer > 0) key_ += '.';
      key_ += name;
      flatten(inner);
      key_.resize(outer);
    };
    if (simdjson::dom::object members; value.get(members) == simdjson::SUCCESS) {
      for (const auto [name, inner] : members) descend(name, inner);
    } else if (simdjson::dom::array items; value.get(items) == simdjson::SUCCESS) {
      int index = 0;
      for (const element inner : items) descend(cat(index++), inner);
    } else {
      const std::size_t column = column_of_key();
      cells_[column] = cell_of(value);
    }
  }

  /// A column that is asked for would be blank wherever it holds a list or an object.
  void refuse_mixed_columns() const {
    for (const std::string& name : format_.expected_names) {
      const auto is_part = [&](const std::string& other) { return other.starts_with(name + '.'); };
      if (!nested_at_.contains(name) || !positions_.contains(name)) continue;
      if (std::ranges::any_of(format_.expected_names, is_part)) continue;
      if (std::ranges::count(format_.list_names, name) > 0 && !has_plain_value_.contains(name)) continue;
      throw Error(ExitCode::bad_data, path(), ':', nested_at_.at(name), ": column ", name,
                  ": holds a list or an object; write a plain value there");
    }
  }

  TableCell cell_of(element value) {
    if (value.type() == element_type::DOUBLE) return {.number = value.get_double().value_unsafe()};
    if (value.is_null()) return {};
    if (value.is_string()) return text_cell(value.get_string().value_unsafe());
    if (value.is_bool()) return {value.get_bool().value_unsafe() ? "true" : "false"};
    const double number = value.get_double().value_unsafe();
    // A double cannot hold all the digits of a long id.
    if (std::abs(number) >= 1e15) return {made_texts_.emplace_back(simdjson::minify(value)), number};
    return {.number = number};
  }

  std::size_t column_of_key() {
    if (next_column_ >= keys_.size() || keys_[next_column_] != key_) {
      const auto [known, is_new] = positions_.try_emplace(key_, keys_.size());
      if (is_new) {
        require_column_count(keys_.size() + 1, path());
        keys_.push_back(key_);
        cells_.emplace_back();
        has_key_.push_back(false);
      }
      next_column_ = known->second;
    }
    has_key_[next_column_] = true;
    return next_column_++;
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw Error(ExitCode::bad_data, place(), ": ", cause, "; write one object a line, with a key for each column");
  }

  TableFormat format_;
  std::optional<TextStream> text_;
  simdjson::dom::parser parser_;
  element row_;
  std::deque<std::string> made_texts_;
  std::vector<std::string> keys_;
  std::vector<bool> has_key_;  ///< For each of `keys_`, in the current row.
  std::unordered_map<std::string, std::size_t> positions_;
  std::unordered_map<std::string, std::int64_t> nested_at_;  ///< The first line in which a key has parts.
  std::set<std::string> has_plain_value_;                    ///< Of `list_names`.
  std::string key_;
  std::size_t next_column_ = 0;
  std::int64_t line_ = 0;
  std::int64_t lines_done_ = 0;
};

}  // namespace

std::unique_ptr<RowSource> open_json_rows(const fs::path& path, const TableFormat& format) {
  return std::make_unique<JsonRows>(path, format);
}

}  // namespace trainctl
