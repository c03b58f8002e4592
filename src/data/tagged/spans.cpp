#include "data/tagged/spans.h"

#include <algorithm>
#include <cmath>

#include "base/encoding.h"
#include "base/error.h"
#include "base/json_text.h"
#include "io/files/python_literal.h"
#include "text/unicode.h"
#include "text/words.h"

namespace trainctl {
namespace {

struct WrittenSpan {
  std::int64_t start = 0;
  std::int64_t end = 0;
  std::string type;
  std::optional<std::string> text;

  std::string name() const { return cat("the span from ", start, " to ", end); }
};

OrderedJson first_member(const OrderedJson& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (object.contains(key)) return object.at(key);
  }
  return {};
}

std::optional<WrittenSpan> written_span(const OrderedJson& item) {
  OrderedJson parts = item;
  if (item.is_object()) {
    parts = OrderedJson::array(
        {first_member(item, {"start", "start_offset", "start_char", "begin"}),
         first_member(item, {"end", "end_offset", "end_char"}),
         first_member(item, {"label", "labels", "entity_group", "entity_type", "type", "entity", "tag"})});
  }
  if (!parts.is_array() || parts.size() != 3) return std::nullopt;
  const OrderedJson type = parts[2].is_array() && parts[2].size() == 1 ? parts[2][0] : parts[2];
  const auto is_offset = [](const OrderedJson& value) {
    const double number = value.is_number() ? value.get<double>() : 0.5;
    return std::floor(number) == number && std::abs(number) < 1e15;
  };
  if (!is_offset(parts[0]) || !is_offset(parts[1]) || !(type.is_string() || type.is_number())) return std::nullopt;
  WrittenSpan span{parts[0].get<std::int64_t>(), parts[1].get<std::int64_t>(),
                   type.is_string() ? std::string(trim(type.get<std::string>())) : type.dump()};
  if (const OrderedJson text = first_member(item, {"text"}); text.is_string()) span.text = text.get<std::string>();
  return span;
}

/// Python prints a tuple in round brackets.
std::optional<OrderedJson> parse_spans(const std::string& cell) {
  if (!trim(cell).starts_with("[(")) return parse_literal(cell);
  return parse_literal(replace_all(replace_all(replace_all(cell, "[(", "[["), "), (", "], ["), ")]", "]]"));
}

TextSpan bytes_of_span(const WrittenSpan& span, const std::vector<std::size_t>& offsets,
                       const TaggedDocument& document) {
  const std::int64_t characters = std::ssize(offsets) - 1;
  if (span.start < 0 || span.end > characters || span.start > span.end) {
    throw Error(ExitCode::bad_data, document.place, ": ", span.name(), " lies outside its text, which has ",
                counted(characters, "character"), "; count characters from 0, as Python does, and not bytes");
  }
  const TextSpan bytes = trimmed_span(
      document.text, {offsets[static_cast<std::size_t>(span.start)], offsets[static_cast<std::size_t>(span.end)]});
  const std::string covered = document.text.substr(bytes.begin, bytes.end - bytes.begin);
  if (covered.empty() || (span.text && without_space_at_end(without_space_at_start(*span.text)) != covered)) {
    throw Error(ExitCode::bad_data, document.place, ": ", span.name(), " covers ",
                covered.empty() ? "nothing" : in_quotes(covered), span.text ? ", not " + in_quotes(*span.text) : "",
                "; make its offsets those of Python's text[start:end]");
  }
  return bytes;
}

}  // namespace

bool holds_spans(const std::string& cell) {
  const auto is_span = [](const OrderedJson& item) {
    return written_span(item) && (item.is_object() || item[2].is_string());
  };
  const std::optional<OrderedJson> list = parse_spans(cell);
  return list && list->is_array() && std::ranges::any_of(*list, is_span);
}

void read_spans(const std::string& cell, TaggedDocument& document, TaggedCorpus& corpus) {
  if (trim(cell).empty()) return;
  const auto refuse = [&](const std::string& written) {
    constexpr std::size_t most_shown = 80;
    return Error(ExitCode::bad_data, document.place, ": ", valid_utf8(written.substr(0, most_shown)),
                 R"( is not how spans are written; write a list like [{"start": 0, "end": 5, "label": "PER"}])");
  };
  const std::optional<OrderedJson> list = parse_spans(cell);
  if (!list || !list->is_array()) throw refuse(cell);
  std::vector<std::size_t> offsets = {0};
  for_each_character(document.text,
                     [&](const Character& next) { offsets.push_back(offsets.back() + next.bytes.size()); });

  std::vector<Entity>& entities = document.entities;
  for (const OrderedJson& item : *list) {
    const std::optional<WrittenSpan> span = written_span(item);
    if (!span) throw refuse(json_line(item));
    const TextSpan bytes = bytes_of_span(*span, offsets, document);
    entities.push_back({static_cast<std::int64_t>(bytes.begin), static_cast<std::int64_t>(bytes.end),
                        corpus.label_for(span->type, document.place)});
  }
  std::ranges::sort(entities);
  entities.erase(std::ranges::unique(entities).begin(), entities.end());
  const auto overlap =
      std::ranges::adjacent_find(entities, [](const Entity& a, const Entity& b) { return a.end > b.begin; });
  if (overlap == entities.end()) return;
  const auto text_of = [&](const Entity& entity) {
    return in_quotes({document.text.begin() + entity.begin, document.text.begin() + entity.end});
  };
  throw Error(ExitCode::bad_data, document.place, ": the spans ", text_of(overlap[0]), " and ", text_of(overlap[1]),
              " overlap, and a word takes only one tag; keep one of them");
}

}  // namespace trainctl
