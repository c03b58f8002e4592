#include "data/tagged/conll.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/signals.h"
#include "io/files/text_stream.h"
#include "io/tabular/row_source.h"
#include "text/corpus/corpus.h"

namespace trainctl {
namespace {

using ConllCells = std::vector<std::string>;

constexpr std::string_view article_mark = "-DOCSTART-";

bool is_number_of_word(const std::string& cell) {
  return !cell.empty() && cell.find_first_not_of("0123456789") == std::string::npos;
}

/// How a file's lines are cut, by its first ones.
class ConllLayout {
 public:
  ConllLayout(const fs::path& file, const std::optional<std::string>& encoding) {
    constexpr std::size_t lines_looked_at = 2000;
    std::vector<std::string> lines = split(TextStream(file, encoding).next_chunk(), "\n");
    if (lines.size() > lines_looked_at) lines.resize(lines_looked_at);
    std::erase_if(lines, [](const std::string& line) {
      return trim(line).empty() || line.starts_with('#') || line.starts_with(article_mark);
    });
    const auto has_tab = [](const std::string& line) { return trim(line).find('\t') != std::string_view::npos; };
    has_tabs_ = 2 * std::ranges::count_if(lines, has_tab) > std::ssize(lines);
    std::map<std::size_t, std::int64_t> lines_by_width;
    for (const std::string& line : lines) ++lines_by_width[sample.emplace_back(cells_of(line)).size()];
    for (const auto& [cells, count] : lines_by_width) {
      if (width == 0 || count >= lines_by_width.at(width)) width = cells;
    }
  }

  ConllCells cells_of(std::string_view line) const {
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
    const bool is_tabbed = has_tabs_ && line.find('\t') != std::string_view::npos;
    ConllCells cells = is_tabbed ? split(line, "\t") : split(replace_all(line, "\t", " "), " ");
    for (std::string& cell : cells) cell = std::string(trim(cell));
    if (!is_tabbed) std::erase(cells, "");
    return cells;
  }

  /// Of the lines looked at.
  bool mostly(const auto& holds) const { return 10 * std::ranges::count_if(sample, holds) > 9 * std::ssize(sample); }
  bool numbers_its_words() const {
    return width > 2 && mostly([](const ConllCells& cells) { return is_number_of_word(cells[0].substr(0, 1)); });
  }

  /// The last that has tags like B-PER, counted from 1. One that repeats the tags before it holds nested entities.
  std::optional<std::size_t> column_of_entities() const {
    std::optional<std::size_t> found;
    std::set<std::string> found_tags;
    for (std::size_t column = 1; column < width; ++column) {
      std::set<std::string> tags;
      const bool is_tagged = mostly([&](const ConllCells& cells) {
        if (cells.size() != width || cells[column] == "O") return cells.size() == width;
        if (TagSet::has_prefix(cells[column])) tags.insert(cells[column]);
        return TagSet::has_prefix(cells[column]);
      });
      const auto is_known = [&](const std::string& tag) { return found_tags.contains(tag); };
      if (!is_tagged || tags.empty() || std::ranges::any_of(tags, is_known)) continue;
      found = column + 1;
      found_tags = std::move(tags);
    }
    return found;
  }

  std::size_t width = 0;
  std::vector<ConllCells> sample;

 private:
  bool has_tabs_ = false;
};

class ConllReader {
 public:
  ConllReader(const fs::path& file, const ConllFormat& format, TaggedCorpus& corpus)
      : file_(file), format_(format), layout_(file, format.encoding), corpus_(corpus) {
    constexpr std::size_t conllu_width = 10;
    constexpr std::size_t conllu_part_of_speech = 4;
    is_numbered_ = layout_.numbers_its_words();
    token_ = column("token_column", format.token_column, is_numbered_ ? 2 : 1);
    const std::size_t plain = is_numbered_ && layout_.width == conllu_width ? conllu_part_of_speech : layout_.width;
    tag_ = column("tag_column", format.tag_column, layout_.column_of_entities().value_or(plain));
    if (format.has_tags && token_ == tag_) {
      throw Error(ExitCode::bad_data, file, ": has no column of tags beside its words; write a word and its tag on ",
                  "each line, with a space or a tab between them");
    }
  }

  void read() {
    TextStream text(file_, format_.encoding);
    for (std::int64_t number = 1; text.extend(); throw_if_stop_requested()) {
      while (!text.window().empty()) {
        const std::string_view line = text.window().substr(0, text.window().find('\n'));
        add_line(line, cat(file_, ':', number++));
        text.consume(line.size() + 1);
      }
    }
  }

 private:
  std::size_t column(const char* key, std::optional<std::int64_t> given, std::size_t usual) const {
    if (layout_.width == 0) throw Error(ExitCode::bad_data, file_, ": has no words; check how it was written");
    if (given == 0 || given > static_cast<std::int64_t>(layout_.width)) {
      throw BadKey(key, file_, " has only ", counted(static_cast<std::int64_t>(layout_.width), "column"), "; lower it");
    }
    return (given ? static_cast<std::size_t>(*given) : usual) - 1;
  }

  /// A sentence may well start with a hashtag, or with the sign itself.
  bool is_comment(std::string_view line, const ConllCells& cells) const {
    if (is_in_sentence_ || !line.starts_with('#')) return false;
    if (is_numbered_ || line.find(" = ") != std::string_view::npos) return true;
    return cells.size() != layout_.width && (line.starts_with("# ") || corpus_.documents.empty());
  }

  void add_line(std::string_view line, const std::string& place) {
    const ConllCells cells = layout_.cells_of(line);
    if (cells.empty() || line.starts_with(article_mark)) {
      is_in_sentence_ = false;
      articles_ += cells.empty() ? 0 : 1;
      return;
    }
    // CoNLL-U has lines for contractions and for implied words, numbered like 1-2 and 1.1.
    if (is_comment(line, cells) || (is_numbered_ && cells[0].find_first_of("-.") != std::string::npos)) return;
    if (cells.size() != layout_.width) {
      throw Error(ExitCode::bad_data, place, ": has ", counted(std::ssize(cells), "column"), " where other lines have ",
                  layout_.width,
                  ", so its word and its tag cannot be told; give each word one tag, on a line of its own");
    }
    if (!std::exchange(is_in_sentence_, true)) corpus_.documents.push_back({.place = place, .article = articles_});
    corpus_.documents.back().add_word(cells[token_], format_.has_tags ? corpus_.tag_for(cells[tag_], place) : 0);
  }

  const fs::path& file_;
  const ConllFormat& format_;
  ConllLayout layout_;
  TaggedCorpus& corpus_;
  bool is_numbered_ = false;
  std::size_t token_ = 0;
  std::size_t tag_ = 0;
  bool is_in_sentence_ = false;
  std::size_t articles_ = 0;
};

}  // namespace

void read_conll(const fs::path& file, const ConllFormat& format, TaggedCorpus& corpus) {
  ConllReader(file, format, corpus).read();
}

bool looks_like_conll(const fs::path& file, const std::optional<std::string>& encoding) {
  const std::string ending = content_extension(file);
  if (ending.starts_with(".conll") || is_among(ending, {".iob", ".iob2", ".bio", ".bioes"})) return true;
  if (std::error_code absent; !fs::is_regular_file(file, absent) || fs::is_empty(file, absent)) return false;
  if (ending == ".bin" || ending.find("json") != std::string::npos || is_typed_table(file)) return false;
  return ConllLayout(file, encoding).column_of_entities().has_value();
}

}  // namespace trainctl
