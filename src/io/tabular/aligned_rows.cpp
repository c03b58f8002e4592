// Columns that are lined up with spaces are found by their places, as `pandas.read_fwf` finds them. Unlike splitting at
// spaces, that keeps a blank cell in its column and a name of two words whole.

#include <algorithm>
#include <span>

#include "io/files/text_stream.h"
#include "io/tabular/header_layout.h"

namespace trainctl {

namespace {

/// From the first place to the one after the last, in characters.
using Span = std::pair<std::size_t, std::size_t>;
using Record = std::vector<std::string>;

bool starts_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80; }

/// The lines that are neither blank nor a rule of dashes.
class Lines {
 public:
  Lines(const fs::path& path, const TableFormat& format) : text_(path, format.encoding, format.code_page) {}

  std::optional<std::string_view> next() {
    while (!text_.window().empty() || text_.extend()) {
      const std::string_view line = text_.window().substr(0, text_.window().find('\n'));
      text_.consume(line.size() + 1);
      ++number_;
      const bool is_rule =
          line.find_first_not_of("-=+ ") == std::string_view::npos && line.find("--") != std::string_view::npos;
      if (!is_rule && !trim(line).empty()) return line;
    }
    return std::nullopt;
  }
  std::int64_t number() const { return number_; }

 private:
  TextStream text_;
  std::int64_t number_ = 0;
};

void cut(std::string_view line, const std::vector<Span>& spans, std::vector<TableCell>& cells) {
  std::size_t byte = 0;
  std::size_t place = 0;
  const auto byte_at = [&](std::size_t wanted) {
    for (; place < wanted && byte < line.size(); ++place) {
      for (++byte; byte < line.size() && !starts_character(line[byte]);) ++byte;
    }
    return byte;
  };
  cells.resize(spans.size());
  for (std::size_t column = 0; column < spans.size(); ++column) {
    const std::size_t begin = byte_at(spans[column].first);
    cells[column] = {trim(line.substr(begin, byte_at(spans[column].second) - begin))};
  }
}

/// For each place, whether the first line has a character there, and whether a later one has.
struct Occupancy {
  std::vector<bool> first;
  std::vector<bool> later;

  static bool has(const std::vector<bool>& places, Span span) {
    return std::any_of(places.begin() + static_cast<std::ptrdiff_t>(span.first),
                       places.begin() + static_cast<std::ptrdiff_t>(span.second), std::identity());
  }
};

/// Nothing if the file has tabs or quotes, with which places mean nothing.
std::optional<Occupancy> occupancy_of(Lines lines) {
  Occupancy found;
  for (bool is_first = true; const auto line = lines.next(); is_first = false) {
    if (line->find_first_of("\t\"") != std::string_view::npos) return std::nullopt;
    found.first.resize(std::max(found.first.size(), line->size()));
    found.later.resize(found.first.size());
    std::size_t place = 0;
    for (const char byte : *line) {
      if (!starts_character(byte)) continue;
      if (byte != ' ') (is_first ? found.first : found.later)[place] = true;
      ++place;
    }
  }
  return found;
}

std::vector<Span> occupied_spans(const Occupancy& places) {
  std::vector<Span> spans;
  for (std::size_t place = 0; place < places.first.size(); ++place) {
    if (!places.first[place] && !places.later[place]) continue;
    if (spans.empty() || spans.back().second != place) spans.emplace_back(place, place);
    ++spans.back().second;
  }
  return spans;
}

/// A word of a name with no cells below it, or a part of the cells with no name above it, joins the span on the side
/// that the header is aligned to. `has_index` keeps a nameless first column, as pandas writes one.
std::vector<Span> joined_by_header(std::vector<Span> spans, const Occupancy& places, bool has_index) {
  const auto ends_right = std::ranges::count_if(spans, [&](Span span) { return places.first[span.second - 1]; });
  const auto starts_left = std::ranges::count_if(spans, [&](Span span) { return places.first[span.first]; });
  const bool is_right_aligned = ends_right >= starts_left;
  if (!is_right_aligned) std::ranges::reverse(spans);
  std::vector<Span> joined;
  bool is_part = false;
  for (const Span& span : spans) {
    const bool is_next_to =
        is_part && (is_right_aligned ? joined.back().second + 1 == span.first : span.second + 1 == joined.back().first);
    if (is_next_to) {
      joined.back() = {std::min(joined.back().first, span.first), std::max(joined.back().second, span.second)};
    } else {
      joined.push_back(span);
    }
    const bool is_index = has_index && is_right_aligned && joined.size() == 1;
    is_part =
        !is_index && (!Occupancy::has(places.first, joined.back()) || !Occupancy::has(places.later, joined.back()));
  }
  std::ranges::sort(joined);
  return joined;
}

RowSample sample_of(Lines lines, const std::vector<Span>& spans) {
  RowSample sample{.width = spans.size()};
  std::vector<TableCell> cells;
  for (std::optional<std::string_view> line; sample.records.size() < 100 && (line = lines.next());) {
    cut(*line, spans, cells);
    std::ranges::transform(cells, std::back_inserter(sample.records.emplace_back()), &TableCell::str);
  }
  return sample;
}

/// Where cells are not lined up, a span holds several of them.
bool holds_several_cells(const std::string& text) {
  const std::vector<std::string> words = split(text, " ");
  return text.find("  ") != std::string::npos ||
         (words.size() > 1 && !read_date(text, DateOrder::day_first) && !read_date(text, DateOrder::month_first) &&
          !read_quantity(text) && (is_value(words.front()) || is_value(words.back())));
}

bool is_table(const RowSample& sample) {
  const auto rows = std::span(sample.records).subspan(1);
  const auto has_several = [](const Record& row) { return std::ranges::any_of(row, holds_several_cells); };
  const auto has_value = [](const Record& row) { return std::ranges::any_of(row, is_value); };
  return std::ranges::none_of(rows, has_several) && 2 * std::ranges::count_if(rows, has_value) > std::ssize(rows);
}

class AlignedRows final : public RowSource {
 public:
  AlignedRows(const fs::path& path, TableFormat format, std::vector<Span> spans, HeaderLayout layout)
      : RowSource(path), format_(std::move(format)), spans_(std::move(spans)), layout_(std::move(layout)) {
    name_columns(layout_.names);
    layout_.tell_of_missing_header(*this, format_);
    rewind();
  }

  void rewind() override {
    lines_.emplace(path(), format_);
    for (std::size_t skipped = 0; skipped < layout_.records_before_data; ++skipped) lines_->next();
  }

  bool next() override {
    do {
      const std::optional<std::string_view> line = lines_->next();
      if (!line) return false;
      cut(*line, spans_, cells_);
    } while (layout_.is_repeated_in(cells_));
    return true;
  }

  RowPosition position() const override { return {lines_->number()}; }

 private:
  TableFormat format_;
  std::vector<Span> spans_;
  HeaderLayout layout_;
  std::optional<Lines> lines_;
};

}  // namespace

std::unique_ptr<RowSource> open_aligned_rows(const fs::path& path, const TableFormat& format) {
  const std::optional<Occupancy> places = occupancy_of({path, format});
  std::vector<Span> spans = places ? occupied_spans(*places) : std::vector<Span>();
  if (!places || spans.size() < 2) return nullptr;
  RowSample sample = sample_of({path, format}, spans);
  if (sample.records.size() < 2) return nullptr;
  if (format.has_header.value_or(std::ranges::none_of(sample.records[0], is_value))) {
    const bool has_index = sample.records[0][0].empty() && read_number(sample.records[1][0]).is_number();
    spans = joined_by_header(spans, *places, has_index);
    sample = sample_of({path, format}, spans);
    // A header that is not lined up with its columns leaves some without a name.
    const auto is_unnamed = [](const std::string& name) { return name.empty() || name.starts_with('#'); };
    const auto names = std::span(sample.records[0]).subspan(has_index ? 1 : 0);
    if (spans.size() < 2 || std::ranges::any_of(names, is_unnamed)) return nullptr;
  }
  if (!is_table(sample)) return nullptr;
  return std::make_unique<AlignedRows>(path, format, spans, find_header_layout(sample, format, path));
}

}  // namespace trainctl
